"""The table of spaces: where each one's classes are, and what its papers and programs fix."""

import dataclasses
import math
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, Literal

from beta_darts_jax.config.checks import registered
from beta_darts_jax.errors import UserError

DEFAULT_SPACE_NAME = "nasbench201"
_LARGEST_DEFAULT_SIDE = 224
_CELL_NETWORK = {"dropout": 0.0, "squeeze_excite": False}
_PLAIN_NETWORK = _CELL_NETWORK | {"stem": "cifar", "auxiliary_weight": 0.0, "drop_path": 0.0}
_PLAIN_SUPERNET = dict.fromkeys(("channel_groups", "auxiliary_skip"), "its supernet lacks that")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Space:
    genotype: type | str
    """A user's class, or one of this package as MODULE:NAME, which is imported when needed."""
    supernet: type | str
    network: type | str | None = None
    """The stand-alone one, if it has one to train."""
    operations: tuple[str, ...]
    """In the order of α's columns."""
    parameter_free: tuple[str, ...] = ()
    chooses_inputs: bool = False
    """Whether some rows of α do."""
    has_benchmark: bool = False
    metrics: tuple[str, ...] = ("cifar10_valid",)
    """Its benchmark's validation columns."""
    defaults: Mapping[str, Any]
    """Of a search. A method's own come first."""
    on_imagenet: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Defaults that would starve a search on fewer images, or leave it to a tiny last batch."""
    lambda_max: float | Callable[[int | None, str], float]
    """Or that for a number of classes, if known, and a relaxation."""
    compared: tuple[str, ...] = ("darts", "beta-darts", "beta-darts++")
    """The methods that the paper sets side by side. The last is the default."""
    curricula: tuple[str, ...] = ()
    """Those of CNAS that its choices allow."""
    nodes: int = 1
    """How many a curriculum opens in turn."""
    refuses: Mapping[str, str] = dataclasses.field(default_factory=_PLAIN_SUPERNET.copy)
    """The settings of a search that make no sense here, and why."""
    fewest_layers: int = 1
    side_multiple: int = 4
    smallest_side: int = 8
    largest_side: int | None = 48
    """What its cells take without a strided stem. None if its own stem has a stride."""
    streamed_side: int = 32
    """What a search resizes ImageNet's images to."""
    schedule_lead: int = 0
    """1 where the authors' scheduler moves on before each epoch."""
    schedules_each_step: bool = False
    """Whether w's rate also falls within an epoch."""
    walks_alpha_images: bool = False
    """Whether α's batches walk through a shuffle, in place of being drawn afresh."""
    recipes: tuple[str, str] = ("nasbench201", "imagenet")
    """For training on small images and on large ones."""
    small_network: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """The sizes that the recipe for own images gives its network."""
    lacking: Mapping[str, Any] = dataclasses.field(default_factory=_PLAIN_NETWORK.copy)
    """The training settings that its network does not have, and what they stay at."""

    @property
    def is_own(self) -> bool:
        return not isinstance(self.supernet, str)

    def load(self, part: Literal["genotype", "supernet", "network"]) -> Any:
        found = getattr(self, part)
        return found if self.is_own else pkgutil.resolve_name(f"beta_darts_jax.{found}")

    def strength(self, classes: int | None, relaxation: str) -> float:
        given = self.lambda_max
        return given(classes, relaxation) if callable(given) else given

    def stem_stride(self, side: int, given: int | None) -> int:
        """`given`, or else the least that leaves `largest_side`."""
        if self.largest_side is None:
            if given not in (None, 1):
                raise UserError(
                    f"stem_stride is {given}, but this stem is strided already; drop it."
                )
            return 1
        if given and side < given * self.smallest_side:
            raise UserError(
                f"stem_stride {given} leaves fewer than {self.smallest_side} of the images' {side} "
                "pixels; lower it."
            )
        return given or 2 ** max(0, math.ceil(math.log2(side / self.largest_side)))

    def side_for(self, native_side: int) -> int:
        """The default for a user's images: rounded up to what the stem and the cells can halve."""
        side = min(max(native_side, self.smallest_side), _LARGEST_DEFAULT_SIDE)
        return side + -side % (self.side_multiple * self.stem_stride(side, None))

    def check_side(self, side: int) -> None:
        if side % self.side_multiple:
            raise UserError(f"image_size is {side}; it must be a multiple of {self.side_multiple}.")
        if side < self.smallest_side:
            raise UserError(f"image_size is {side}; this space needs {self.smallest_side} or more.")


_DARTS_FREE = ("none", "max_pool_3x3", "avg_pool_3x3", "skip_connect")
_ONE_SHOT = Space(
    genotype="genotypes.nasbench101:Cell",
    supernet="spaces.nasbench1shot1:NasBench1Shot1",
    operations=("maxpool3x3", "conv3x3-bn-relu", "conv1x1-bn-relu"),
    parameter_free=("maxpool3x3",),
    chooses_inputs=True,
    has_benchmark=True,
    defaults={"layers": 3, "epochs": 100, "batch_size": 96},
    lambda_max=7.0,
    compared=("sdarts-rs", "beta-sdarts-rs"),
    schedule_lead=1,
    walks_alpha_images=True,
    refuses={},
)
SPACES = {
    "nasbench201": Space(
        genotype="genotypes.nasbench201:Cell",
        supernet="spaces.nasbench201:NasBench201",
        network="spaces.nasbench201:NasBench201Network",
        operations=("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3"),
        parameter_free=("none", "skip_connect", "avg_pool_3x3"),
        has_benchmark=True,
        metrics=("cifar10_valid", "cifar100_valid", "imagenet16_valid"),
        defaults={"layers": 5, "epochs": 100, "clip_mixture": True},
        lambda_max=lambda _, relaxation: 5.0 if relaxation == "gumbel" else 50.0,
        curricula=("operations", "fixed"),
        schedule_lead=1,
        refuses={},
        small_network={"channels": 16, "layers": 1},
    ),
    "darts": Space(
        genotype="genotypes.darts:Genotype",
        supernet="spaces.darts:Darts",
        network="spaces.darts_network:DartsNetwork",
        operations=(*_DARTS_FREE, "sep_conv_3x3", "sep_conv_5x5", "dil_conv_3x3", "dil_conv_5x5"),
        parameter_free=_DARTS_FREE,
        defaults={"layers": 8, "epochs": 50},
        lambda_max=lambda classes, _: math.nan if not classes else 0.5 if classes <= 10 else 5.0,
        curricula=("operations", "nodes", "fixed"),
        nodes=4,
        fewest_layers=3,
        refuses={},
        recipes=("cifar", "imagenet"),
        small_network={"channels": 8, "layers": 5},
        lacking=_CELL_NETWORK,
    ),
    **{f"nasbench1shot1-{number}": _ONE_SHOT for number in (1, 2, 3)},
    "mobilenet": Space(
        genotype="genotypes.mobilenet:MobileNetGenotype",
        supernet="spaces.mobilenet:MobileNet",
        network="spaces.mobilenet:MobileNetNetwork",
        operations=(*(f"mb{e}_{k}x{k}" for k in (3, 5, 7) for e in (3, 6)), "skip"),
        parameter_free=("skip",),
        defaults={"layers": 4, "epochs": 30, "weight_share": 0.8, "micro_batch_size": 64}
        | {"weight_lr_min": 0.0, "nesterov": True, "weight_decay": 4e-5}
        | {"label_smoothing": 0.1, "alpha_lr": 1e-3, "alpha_momentum": 0.0, "alpha_decay": 0.0},
        on_imagenet={"data_fraction": 0.125, "batch_size": 1280, "clip_norm": 0.0},
        lambda_max=20.0,
        compared=("darts", "beta-darts"),
        refuses={
            "channel_groups": "PC-DARTS passes channels around a layer, but these change the width",
            "auxiliary_skip": "DARTS- adds a skip, but each layer that can have one already does",
        },
        side_multiple=1,
        fewest_layers=2,
        smallest_side=32,
        largest_side=None,
        streamed_side=224,
        schedules_each_step=True,
        recipes=("mobilenet", "mobilenet"),
        small_network={"channels": 8},
        lacking={"stem": "imagenet", "auxiliary_weight": 0.0, "layers": None},
    ),
}
DEFAULT_SPACE = SPACES[DEFAULT_SPACE_NAME]


def space_named(name: str) -> Space:
    return SPACES[registered("space", name, SPACES)]
