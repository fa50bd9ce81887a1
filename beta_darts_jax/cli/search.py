import dataclasses
from typing import Annotated, Any

import tyro

from beta_darts_jax.config.cluster import ClusterConfig
from beta_darts_jax.config.search import SearchConfig


@dataclasses.dataclass(frozen=True)
class Search:
    """Search for a cell. The defaults are the paper's; the same command again carries on."""

    config: Annotated[SearchConfig, tyro.conf.arg(name="")]
    where: Annotated[ClusterConfig, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> Any:
        from beta_darts_jax.api.cluster import execute

        return execute(self.config, self.where)
