"""A row as the options make it: its seeds, and the configs of its runs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from beta_darts_jax.benchmarks.spaces import TABLES
from beta_darts_jax.config.checks import OneOf
from beta_darts_jax.config.reproduction import ReproductionConfig
from beta_darts_jax.config.resolving import with_defaults
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.shared import SAMPLE, is_imagenet
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.spaces import genotype_class
from beta_darts_jax.reproduction.columns import COLUMNS
from beta_darts_jax.reproduction.tables import Row, Table

_SMOKE_SEARCH = {"data": SAMPLE, "data_fraction": 0.0016, "batch_size": 16, "epochs": 6}
_SMOKE_CURRICULUM = {"epochs": 8, "samples": 2}
_SMOKE_TRAINING = {"data": SAMPLE, "channels": 2, "batch_size": 250, "epochs": 1, "image_size": 32}
_WITHOUT_STREAMING = {"resized_crop": False, "auto_augment": False}


@dataclasses.dataclass(frozen=True, eq=False)
class Line:
    table: Table
    row: Row
    config: ReproductionConfig

    @property
    def seeds(self) -> tuple[int, ...]:
        """Those to run."""
        return self.config.seeds or self._papers_seeds

    @property
    def shown_seeds(self) -> list[int]:
        return sorted({*self._papers_seeds, *self.config.seeds})

    @property
    def _papers_seeds(self) -> tuple[int, ...]:
        first = self.table.first_seed
        return tuple(range(first, first + (self.row.seeds or self.table.seeds)))

    @functools.cached_property
    def search(self) -> SearchConfig | None:
        if self.row.genotype or self.row.counted:
            return None
        own = {"method": self.row.method, **self.table.search, **self.row.search}
        config = SearchConfig(**self.config.for_run(own, own.get("data", "cifar10"), self.seeds))
        return _smoke_search(config) if self.config.smoke else config

    @property
    def trained_on(self) -> list[str]:
        sets = (COLUMNS[name].trained_on for name in self.table.columns)
        return list(dict.fromkeys(filter(None, sets)))

    def training(self, data: str, genotype: str | None = None, seed: int = 0) -> TrainConfig:
        """Until a search has found its genotype, another stands in."""
        space = self.table.space
        genotype = genotype or self.row.genotype or _stand_in(space)
        own = self.config.for_run(self.table.training, data, (seed,))
        config = TrainConfig(architecture=genotype, **own)
        return _smoke_training(config, space) if self.config.smoke else config


def select(lines: Sequence[Line], config: ReproductionConfig) -> list[Line]:
    """Those that `tables`, `rows` and `methods` ask for."""

    def asked(kind: str, given: Sequence[str], names: list[str]) -> set[str]:
        known = {name.lower(): name for name in names if name}
        if given and not known:
            raise UserError(f"There is one {kind} for each method; choose with --methods.")
        check = OneOf(list(known)).check
        return {known[check(f"a {kind}", str(each).strip().lower())] for each in given} or {*names}

    tables = asked("table", config.tables, [line.table.name for line in lines])
    lines = [line for line in lines if line.table.name in tables]
    rows = asked("row", config.rows, [line.row.name for line in lines])
    methods = asked("method", config.methods, [line.row.method for line in lines])
    if chosen := [line for line in lines if line.row.name in rows and line.row.method in methods]:
        return chosen
    raise UserError(f"None of {', '.join(config.methods)} has the row {', '.join(config.rows)}.")


def _stand_in(space: str) -> str:
    """The latest published genotype, or the benchmark's usual one."""
    published = list(genotype_class(space).published().values())
    return str(published[-1] if published else TABLES[space].reference.cell)


def _smoke_search(config: SearchConfig) -> SearchConfig:
    space, groups = SPACES[config.space], with_defaults(vars(config))["channel_groups"]
    sizes: dict[str, Any] = _SMOKE_SEARCH | (_SMOKE_CURRICULUM if config.curriculum else {})
    sizes |= {"layers": space.fewest_layers, "image_size": space.smallest_side}
    return dataclasses.replace(config, channels=max(2, groups), **sizes)


def _smoke_training(config: TrainConfig, space: str) -> TrainConfig:
    recipe = config.with_recipe(space, is_imagenet(str(config.data))).recipe
    sizes: dict[str, Any] = _SMOKE_TRAINING | _WITHOUT_STREAMING | {"recipe": recipe}
    sizes["layers"] = SPACES[space].lacking.get("layers", SPACES[space].fewest_layers)
    return dataclasses.replace(config, **sizes)
