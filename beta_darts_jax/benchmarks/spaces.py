"""Which benchmark holds the cells of which space."""

from beta_darts_jax.benchmarks.benchmark import Benchmark
from beta_darts_jax.benchmarks.nasbench101 import NasBench101Table
from beta_darts_jax.benchmarks.nasbench201 import NasBench201Table
from beta_darts_jax.genotypes import nasbench101, nasbench201
from beta_darts_jax.genotypes.spaces import Architecture

TABLES: dict[str, type[Benchmark]] = {
    nasbench201.Cell.space: NasBench201Table,
    **dict.fromkeys([nasbench101.Cell.space, *nasbench101.SPACE_NUMBERS], NasBench101Table),
}


def load_table(space: str) -> Benchmark | None:
    """For a search's space or a genotype's. None if it has no benchmark."""
    return TABLES[space].load(space) if space in TABLES else None


def cell_named(text: str) -> Architecture | None:
    """The cell of a name that only a table can resolve, such as a hash."""
    return next((cell for table in TABLES.values() if (cell := table.cell_named(text))), None)
