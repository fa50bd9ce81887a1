"""`search`, `train` and `compare`, which differ only in their configs."""

import dataclasses
from typing import Annotated, Any

import tyro

from beta_darts_jax.config.cluster import ClusterConfig
from beta_darts_jax.config.compare import CompareConfig
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.train import TrainConfig

_FLAT = tyro.conf.arg(name="")


@dataclasses.dataclass(frozen=True)
class Running:
    config: Any
    where: Annotated[ClusterConfig, _FLAT]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> Any:
        from beta_darts_jax.api.cluster import execute

        return execute(self.config, self.where)


@dataclasses.dataclass(frozen=True)
class Search(Running):
    """Search for a cell. The defaults are the paper's; the same command again carries on."""

    config: Annotated[SearchConfig, _FLAT]


@dataclasses.dataclass(frozen=True)
class Train(Running):
    """Train a found or published cell from scratch. The same command again carries on."""

    config: Annotated[TrainConfig, _FLAT]


@dataclasses.dataclass(frozen=True)
class Compare(Running):
    """Run methods × settings × seeds and compare them. A larger grid runs only what is new."""

    config: Annotated[CompareConfig, _FLAT]
