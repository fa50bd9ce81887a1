"""NAS-Bench-201's accuracies: the bundled validation columns and any imported test columns."""

import bisect
import collections
import csv
import dataclasses
import functools
import gzip
import io
import statistics
import zlib
from importlib import resources
from pathlib import Path
from typing import TypeGuard

from beta_darts_jax.config.home import home
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.genotypes.nasbench201 import CELL_COUNT, EDGES, Cell, all_cells
from beta_darts_jax.genotypes.spaces import Architecture

DATA_SETS = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "imagenet16": "ImageNet16-120"}
COLUMNS = tuple(f"{name}_{split}" for name in DATA_SETS for split in ("valid", "test"))
TEST_COLUMNS = COLUMNS[1::2]
LATENCY = "latency_s"

Columns = dict[str, list[float | None]]
"""Each column's values, in the order of `all_cells()`."""
Accuracies = dict[str, float | None]
"""Top-1 in percent for each of `COLUMNS`; None where it is unknown."""


@dataclasses.dataclass(frozen=True)
class Entry:
    """What the benchmark says about one cell."""

    genotype: str
    benchmark: Accuracies
    rank: dict[str, int | None]
    """1 plus the number of better cells; None unless the column is known for every cell."""
    parameters: int
    latency_s: float | None


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    columns: Columns

    @classmethod
    def load(cls) -> "Table":
        bundled = _decode(resources.files(__package__).joinpath("nasbench201.csv.gz").read_bytes())
        return cls(bundled | read_imported())

    def entry(self, cell: Cell) -> Entry:
        accuracies, rank = self.accuracies(cell), {}
        for column, own in accuracies.items():
            values = self._complete[column]
            better = len(values) - bisect.bisect_right(values, own or 0)
            rank[column] = 1 + better if values else None
        latency = self.columns[LATENCY][cell.position]
        return Entry(str(cell), accuracies, rank, cell.parameters(), latency)

    def baselines(self) -> dict[str, Accuracies]:
        """What a result should be read against; the first two are taken in each column alone."""
        complete = self._complete
        return {
            "optimum": {name: max(values, default=None) for name, values in complete.items()},
            "median": {
                name: statistics.median(values) if values else None
                for name, values in complete.items()
            },
            "all_conv_3x3": self.accuracies(Cell(("nor_conv_3x3",) * len(EDGES))),
        }

    def holds(self, cell: Architecture) -> TypeGuard[Cell]:
        """False for another space, and for a cell with an operation of the user's."""
        return isinstance(cell, Cell) and cell.in_benchmark

    def accuracies(self, cell: Architecture) -> Accuracies:
        """All unknown for a cell that it does not hold."""
        if not self.holds(cell):
            return dict.fromkeys(COLUMNS)
        position = cell.position
        return {column: self.columns[column][position] for column in COLUMNS}

    @functools.cached_property
    def moments(self) -> dict[str, tuple[float, float]]:
        """The mean and the standard deviation over all cells, for each complete column."""
        return {
            column: (statistics.fmean(values), statistics.pstdev(values))
            for column, values in self._complete.items()
            if values
        }

    @functools.cached_property
    def mean_by_size(self) -> dict[str, dict[int, float]]:
        """For each complete column, the mean over the cells with each number of parameters."""
        positions = collections.defaultdict(list)
        for position, cell in enumerate(all_cells()):
            positions[cell.parameters()].append(position)
        return {
            column: {
                size: statistics.fmean(self.columns[column][each] or 0 for each in members)
                for size, members in positions.items()
            }
            for column in self.moments
        }

    @functools.cached_property
    def _complete(self) -> dict[str, list[float]]:
        """Each column's values in ascending order, or nothing if any is missing."""
        known = {c: sorted(v for v in self.columns[c] if v is not None) for c in COLUMNS}
        return {c: values if len(values) == CELL_COUNT else [] for c, values in known.items()}


def imported_path() -> Path:
    return home() / "benchmarks" / "nasbench201-test.v1.csv.gz"


def read_imported() -> Columns:
    path = imported_path()
    if not path.exists():
        return {column: [None] * CELL_COUNT for column in TEST_COLUMNS}
    try:
        return _decode(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise UserError(f"{path} is damaged; delete it and run import-benchmark again.") from error


def write_columns(path: Path, columns: Columns) -> None:
    text = io.StringIO()
    rounded = ([None if v is None else round(v, 6) for v in values] for values in columns.values())
    csv.writer(text, lineterminator="\n").writerows([list(columns), *zip(*rounded, strict=True)])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, gzip.compress(text.getvalue().encode(), mtime=0))


def _decode(content: bytes) -> Columns:
    header, *rows = csv.reader(gzip.decompress(content).decode().splitlines())
    return {
        name: [float(text) if text else None for text in texts]
        for name, texts in zip(header, zip(*rows, strict=True), strict=True)
    }
