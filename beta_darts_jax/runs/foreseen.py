"""What a run on an official data set will be, known without opening the set."""

import dataclasses
import functools
import json
import math
from typing import Any, NamedTuple

from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.shared import IMAGENET, SAMPLE
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.data.official import CIFAR10, OFFICIAL
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.spaces import parse_genotype
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.runs.plan import identified
from beta_darts_jax.runs.training_plan import identified_training, with_network


class KnownSet(NamedTuple):
    images: int
    """The training images at hand."""
    classes: int
    side: int | None
    """None for a set that is streamed."""
    fraction: float = 1.0


_SETS = {
    **{name: KnownSet(s.counts["train"], s.classes, s.side) for name, s in OFFICIAL.items()},
    SAMPLE: KnownSet(1000, CIFAR10.classes, CIFAR10.side, 0.02),
    IMAGENET: KnownSet(1_281_167, 1000, None),
}


@dataclasses.dataclass(frozen=True)
class Foreseen:
    config: Any
    """Resolved."""
    settings: dict[str, Any]
    known: KnownSet
    side: int
    images: int
    """Those that an epoch trains the weights on."""

    @classmethod
    @functools.lru_cache(maxsize=4096)  # Trying a user's code takes seconds.
    def of(cls, config: SearchConfig | TrainConfig) -> Foreseen:
        """A training's `architecture` must be a genotype."""
        if not (known := _SETS.get(str(config.data))):
            raise UserError(f"data is {config.data}; a table needs one of {', '.join(_SETS)}.")
        full: Any
        if isinstance(config, SearchConfig):
            side = config.side or known.side or SPACES[config.space].streamed_side
            full = config.resolved(
                known.fraction, math.log(known.classes), known.classes, side, known.images
            )
            share = full.data_fraction / known.fraction * full.weight_share
            full, settings = identified(full, known.classes, (side, side, 3))
            return cls(full, settings, known, side, round(known.images * share))
        full = with_network(config, genotype := parse_genotype(config.architecture))
        side = full.image_size or known.side or SPACES[genotype.space].streamed_side
        full = full.with_images(genotype.space, side, known.images, are_photos=True)
        full, settings = identified_training(full, genotype, known.classes, (side, side, 3))
        return cls(full, settings, known, side, known.images)

    @property
    def key(self) -> str:
        """Equal for configs of the same runs, and to `key_of` their folder."""
        return _key(self.config.data, self.side, self.settings)


def key_of(identity: Identity) -> str:
    return _key(identity.data["name"], identity.image_sides[1], identity.settings)


def _key(data: str, side: int, settings: dict[str, Any]) -> str:
    return json.dumps([data, side, settings], sort_keys=True)
