import dataclasses
from typing import Annotated, Any

import tyro

from beta_darts_jax.config.cluster import ClusterConfig
from beta_darts_jax.config.compare import CompareConfig


@dataclasses.dataclass(frozen=True)
class Compare:
    """Run methods × settings × seeds and compare them. A larger grid runs only what is new."""

    config: Annotated[CompareConfig, tyro.conf.arg(name="")]
    where: Annotated[ClusterConfig, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> Any:
        from beta_darts_jax.api.cluster import execute

        return execute(self.config, self.where)
