"""What a script declares."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from beta_darts_jax.benchmarks.benchmark import COLUMNS
from beta_darts_jax.config.spaces import DEFAULT_SPACE_NAME
from beta_darts_jax.genotypes.baselines import baselines_for
from beta_darts_jax.genotypes.spaces import parse_genotype


@dataclasses.dataclass(frozen=True)
class Row:
    """One method at one setting. Published figures are found by `method` and `name`."""

    method: str
    name: str = ""
    search: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Fields of `SearchConfig`, besides the table's."""
    genotype: str | None = None
    """One to train in place of a search. `method` is then only a label."""
    counted: Mapping[str, int] | None = None
    """The arguments of `space_size`, for a row that runs nothing."""
    seeds: int | None = None
    """How many, if not the table's."""

    @classmethod
    def baselines(cls, like: str) -> list[Row]:
        """Genotypes as deep as `like` that need no search, each trained once."""
        found = baselines_for(parse_genotype(like), random_cells=1)
        return [cls(name, "no search", genotype=str(each), seeds=1) for name, each in found.items()]

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.method, self.name)))


@dataclasses.dataclass(frozen=True)
class Table:
    """One table or figure of a paper, or a part of one."""

    name: str
    """Of its folder, and of its file of published figures."""
    title: str
    rows: Sequence[Row]
    columns: Sequence[str] = COLUMNS
    """One of a trained network, such as cifar100_top1, has each row's genotype trained."""
    search: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Fields of `SearchConfig` for all rows. The data is cifar10 unless they name another."""
    training: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Fields of `TrainConfig` for all rows."""
    seeds: int = 3
    first_seed: int = 0
    figures: Sequence[str] = ("results",)
    note: str = ""

    @property
    def space(self) -> str:
        return self.search.get("space", DEFAULT_SPACE_NAME)
