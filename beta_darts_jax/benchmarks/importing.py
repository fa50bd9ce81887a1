"""Adds NAS-Bench-201's test accuracies to the local table."""

import statistics
from pathlib import Path

from beta_darts_jax.benchmarks.official_files import read_official
from beta_darts_jax.benchmarks.spreadsheet import read_csv
from beta_darts_jax.benchmarks.table import (
    TEST_COLUMNS,
    Accuracies,
    Table,
    imported_path,
    write_columns,
)
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.nasbench201 import Cell


def import_benchmark(path: Path | str) -> int:
    """Imports an official `.pth` or NATS file or folder, or a CSV; returns the number of cells.

    Cells and columns that the file lacks keep their values. After an error nothing has changed.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    is_official = path.is_dir() or path.suffix.lower() in (
        ".pth",
        ".pbz2",
        ".pickle",
        ".tar",
        ".zip",
    )
    rows = (read_official if is_official else read_csv)(path)
    rows = {cell: row for cell, row in rows.items() if any(v is not None for v in row.values())}
    if not rows:
        raise UserError(f"{path} holds no 200-epoch test accuracies of NAS-Bench-201.")

    table = Table.load()
    for column in TEST_COLUMNS:
        _check_plausible(path, column, rows, table)
        for cell, row in rows.items():
            if row.get(column) is not None:
                table.columns[column][cell.position] = row[column]
    write_columns(imported_path(), {column: table.columns[column] for column in TEST_COLUMNS})
    return len(rows)


def _check_plausible(path: Path, column: str, rows: dict[Cell, Accuracies], table: Table) -> None:
    """Catches fractions, error rates and swapped columns: test follows validation closely."""
    validation = table.columns[column.replace("test", "valid")]
    pairs = [(row.get(column), validation[cell.position]) for cell, row in rows.items()]
    gaps = [abs(test - valid) for test, valid in pairs if test is not None and valid is not None]
    if gaps and statistics.median(gaps) > (6 if len(gaps) >= 100 else 20):
        raise UserError(
            f"{column} in {path} lies {statistics.median(gaps):.0f} points from the validation "
            "accuracy of the same cells; it must be the 200-epoch top-1 accuracy in percent."
        )
