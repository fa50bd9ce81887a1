import dataclasses
from typing import Annotated, Any

import tyro

from beta_darts_jax.config.train import TrainConfig


@dataclasses.dataclass(frozen=True)
class Train:
    """Train a found or published cell from scratch. The same command again carries on."""

    config: Annotated[TrainConfig, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> Any:
        from beta_darts_jax.api.trainings import train

        return train(self.config)
