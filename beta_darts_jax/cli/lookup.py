import dataclasses

import tyro

from beta_darts_jax.reports.lookups import LookupResult, SizeResult, lookup


@dataclasses.dataclass(frozen=True)
class Lookup:
    """Show a genotype's benchmark accuracies and rank, or else its parameters and MAdds."""

    genotype: tyro.conf.Positional[str]
    """A genotype in quotes, a name like DARTS_V2, a text file, or a benchmark's index or hash."""
    channels: int | None = None
    """Count the size of a network of this width. Unset: the papers'."""
    layers: int | None = None
    """Likewise for its depth."""
    classes: int | None = None
    """Likewise for its number of classes."""
    image_size: int | None = None
    """Likewise for the side of its images."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> LookupResult | SizeResult:
        arguments = {name: value for name, value in vars(self).items() if name != "json"}
        return lookup(**arguments)
