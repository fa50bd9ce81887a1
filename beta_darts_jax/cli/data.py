import dataclasses
from typing import Annotated, Any

import tyro

from beta_darts_jax.config.data import DataConfig


@dataclasses.dataclass(frozen=True)
class Data:
    """Show a data set as a search and a training will see it."""

    config: Annotated[DataConfig, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> Any:
        from beta_darts_jax.api.data import summarize_data

        return summarize_data(**vars(self.config))
