"""NAS-Bench-201's accuracies: the bundled validation columns and any imported test columns."""

import csv
import dataclasses
import gzip
import io
import statistics
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, Self, TypeGuard

from beta_darts_jax.benchmarks.benchmark import (
    COLUMNS,
    Accuracies,
    Benchmark,
    Entry,
    Reference,
    reading_table,
)
from beta_darts_jax.config.home import home
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.genotypes.nasbench201 import CELL_COUNT, EDGES, Cell, all_cells
from beta_darts_jax.genotypes.spaces import Architecture

TEST_COLUMNS = COLUMNS[1::2]
LATENCY = "latency_s"

Columns = dict[str, list[float | None]]
"""Each column's values, in the order of `all_cells()`."""


@dataclasses.dataclass(eq=False)
class NasBench201Table(Benchmark):
    columns: Columns = dataclasses.field(repr=False)

    name = "NAS-Bench-201"
    epochs = 200
    measured = COLUMNS
    followed = COLUMNS[::2]
    plots = "accuracy"
    reference = Reference("all_conv_3x3", "all 3×3", Cell(("nor_conv_3x3",) * len(EDGES)))
    cell_count = CELL_COUNT
    scope = name

    @classmethod
    def load(cls, space: str = Cell.space) -> Self:
        bundled = _decode(resources.files(__package__).joinpath("nasbench201.csv.gz").read_bytes())
        return cls(bundled | read_imported())

    def accuracies(self, cell: Architecture) -> Accuracies:
        if not _is_held(cell):
            return dict.fromkeys(COLUMNS)
        position = cell.position
        return {column: self.columns[column][position] for column in COLUMNS}

    def describe(self, entry: Entry) -> str:
        latency = f"{1000 * (entry.latency_s or 0):.1f} ms latency"
        return f"Cell {entry.index}: {entry.parameters:,} parameters and {latency} on CIFAR-10"

    @property
    def hint(self) -> str | None:
        is_whole = all(map(self._all, TEST_COLUMNS))
        return None if is_whole else "`beta-darts import-benchmark FILE` adds the test accuracies."

    def _facts(self, cell: Architecture) -> dict[str, Any]:
        if not _is_held(cell):
            return {}
        latency = self.columns[LATENCY][cell.position]
        return {"parameters": cell.parameters(), "index": cell.index, "latency_s": latency}

    def _all(self, column: str) -> Sequence[float]:
        if column == "parameters":
            return [cell.parameters() for cell in all_cells()]
        known = [value for value in self.columns[column] if value is not None]
        return known if len(known) == CELL_COUNT else []


def add(source: Path, rows: dict[Cell, Accuracies]) -> int:
    """Saves the test accuracies that were read from `source`, and counts the cells with any."""
    rows = {cell: row for cell, row in rows.items() if any(v is not None for v in row.values())}
    if not rows:
        raise UserError(f"{source} holds no 200-epoch test accuracies of NAS-Bench-201.")
    values = NasBench201Table.load().columns
    for column in TEST_COLUMNS:
        _check_plausible(source, column, rows, values[column.replace("test", "valid")])
        for cell, row in rows.items():
            if row.get(column) is not None:
                values[column][cell.position] = row[column]
    write_columns(imported_path(), {column: values[column] for column in TEST_COLUMNS})
    return len(rows)


def imported_path() -> Path:
    return home() / "benchmarks" / "nasbench201-test.v1.csv.gz"


def read_imported() -> Columns:
    path = imported_path()
    if not path.exists():
        return {column: [None] * CELL_COUNT for column in TEST_COLUMNS}
    with reading_table(path):
        return _decode(path.read_bytes())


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


def _is_held(cell: Architecture) -> TypeGuard[Cell]:
    return isinstance(cell, Cell) and cell.in_benchmark


def _check_plausible(
    path: Path, column: str, rows: dict[Cell, Accuracies], validation: list[float | None]
) -> None:
    """Catches fractions, error rates and swapped columns: test follows validation closely."""
    pairs = [(row.get(column), validation[cell.position]) for cell, row in rows.items()]
    gaps = [abs(test - valid) for test, valid in pairs if test is not None and valid is not None]
    if gaps and statistics.median(gaps) > (6 if len(gaps) >= 100 else 20):
        raise UserError(
            f"{column} in {path} lies {statistics.median(gaps):.0f} points from the validation "
            "accuracy of the same cells; it must be the 200-epoch top-1 accuracy in percent."
        )
