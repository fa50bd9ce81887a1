import dataclasses
from typing import Annotated

import tyro

from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.reports.results import SearchResult


@dataclasses.dataclass(frozen=True)
class Search:
    """Search for a cell. The defaults are the paper's; the same command again carries on."""

    config: Annotated[SearchConfig, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> SearchResult:
        from beta_darts_jax.api.searches import search

        return search(self.config)
