from .api import search as search
from .benchmarks.importing import import_benchmark as import_benchmark
from .bilevel.optimizers import alpha_optimizer as alpha_optimizer
from .bilevel.optimizers import weight_optimizer as weight_optimizer
from .bilevel.regularizers import beta_decay as beta_decay
from .bilevel.regularizers import flooding as flooding
from .bilevel.step import SearchState as SearchState
from .bilevel.step import StepInfo as StepInfo
from .bilevel.step import bilevel_search as bilevel_search
from .config.search import SearchConfig as SearchConfig
from .data.batches import augment as augment
from .data.batches import normalize as normalize
from .data.image_set import ImageSet as ImageSet
from .data.sources import load_images as load_images
from .errors import UserError as UserError
from .records.results import RunResult as RunResult
from .records.results import Status as Status
from .reports.results import LookupResult as LookupResult
from .reports.results import SearchResult as SearchResult
from .reports.results import lookup as lookup
from .spaces.nasbench201 import NasBench201 as NasBench201

__version__: str
