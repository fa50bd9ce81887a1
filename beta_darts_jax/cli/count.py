import dataclasses

import tyro

from beta_darts_jax.genotypes.counting import SpaceSize, space_size


@dataclasses.dataclass(frozen=True)
class Count:
    """Count the architectures in a search space, exactly."""

    space: tyro.conf.Positional[str] = "darts"
    """nasbench201, darts, nasbench1shot1-1, nasbench1shot1-2, nasbench1shot1-3 or mobilenet."""
    nodes: int | None = None
    """Of a cell, with its inputs and output: 4 to 50. Unset: 7 for darts, 4 for nasbench201."""
    operations: int | None = None
    """The number of candidates: 1 to 1,000. Unset: the space's own."""
    layers: int | None = None
    """Of each mobilenet stage but the last: 1 to 100. Unset: 4."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def run(self) -> SpaceSize:
        return space_size(**{name: value for name, value in vars(self).items() if name != "json"})
