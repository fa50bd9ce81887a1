import dataclasses
from typing import Annotated, Any

import tyro

from beta_darts_jax.config.cluster import ClusterConfig
from beta_darts_jax.config.train import TrainConfig


@dataclasses.dataclass(frozen=True)
class Train:
    """Train a found or published cell from scratch. The same command again carries on."""

    config: Annotated[TrainConfig, tyro.conf.arg(name="")]
    where: Annotated[ClusterConfig, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> Any:
        from beta_darts_jax.api.cluster import execute

        return execute(self.config, self.where)
