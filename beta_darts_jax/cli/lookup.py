import dataclasses

import tyro

from beta_darts_jax.reports.results import LookupResult, lookup


@dataclasses.dataclass(frozen=True)
class Lookup:
    """Show a cell's NAS-Bench-201 accuracies and rank."""

    genotype: tyro.conf.Positional[str]
    """The cell's string, in quotes, or its index in the benchmark."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> LookupResult:
        return lookup(self.genotype)
