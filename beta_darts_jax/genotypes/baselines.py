"""The genotypes that one could train without searching."""

import random
from typing import Protocol, cast

from beta_darts_jax.genotypes.spaces import Architecture

_SEED = 0


class Trainable(Architecture, Protocol):
    """Each method gives a genotype with as many nodes or layers as this one."""

    def all_3x3(self) -> Architecture: ...

    def resnet_like(self) -> Architecture: ...

    def drawn(self, rng: random.Random) -> Architecture:
        """Uniform over those of the space whose output depends on their input."""


def has_baselines(kind: type[Architecture]) -> bool:
    """Whether it is `Trainable`, which a user's genotype need not be."""
    return all(hasattr(kind, name) for name in ("all_3x3", "resnet_like", "drawn"))


def baselines_for(genotype: Architecture, random_cells: int) -> dict[str, Architecture]:
    """Different ones, by name. Asking for more random cells keeps the earlier ones."""
    like, rng = cast(Trainable, genotype), random.Random(_SEED)
    found = {"all-3x3": like.all_3x3(), "resnet": like.resnet_like()}
    for number in range(1, random_cells + 1):
        while (drawn := like.drawn(rng)) in found.values():
            pass
        found[f"random-{number}"] = drawn
    return found
