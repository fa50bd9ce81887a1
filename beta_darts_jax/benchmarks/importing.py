"""Recognises a benchmark's file, and adds it to the local table."""

import dataclasses
from pathlib import Path
from typing import Any

from beta_darts_jax.benchmarks import nasbench101, nasbench101_files, nasbench201, nasbench201_files
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats import tfrecord
from beta_darts_jax.formats.spreadsheet import read_csv


@dataclasses.dataclass(frozen=True)
class Imported:
    count: int
    total: int
    benchmark: str
    table: Path

    def __str__(self) -> str:
        cells = f"{self.count:,} of {self.total:,} cells"
        return f"Imported {self.benchmark}'s results for {cells} into {self.table}."


def import_benchmark(path: Path | str) -> int:
    """Imports a file of NAS-Bench-101, NAS-Bench-201 or NATS, or a CSV; counts its cells.

    What the file lacks keeps its value. After an error nothing has changed.
    """
    return import_file(Path(path).expanduser()).count


def import_file(path: Path) -> Imported:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_dir() or path.suffix.lower() in nasbench201_files.SUFFIXES:
        return _add_201(path, nasbench201_files.read_official(path))
    if path.suffix.lower() == ".tfrecord" or tfrecord.recognizes(path):
        return _add_101(path, nasbench101_files.read_tfrecord(path))
    if not (found := read_csv(path, [nasbench101_files.CSV, nasbench201_files.CSV])):
        raise UserError(
            f"{path} has no header with arch and one of {', '.join(nasbench201.TEST_COLUMNS)}, or "
            "with adjacency, ops, valid_0 to valid_2 and test_0 to test_2.\nGive such a CSV, saved "
            "as UTF-8, or an official .tfrecord, .pth or NATS file."
        )
    layout, rows = found
    return (_add_101 if layout is nasbench101_files.CSV else _add_201)(path, rows)


def _add_101(path: Path, rows: dict[Any, Any]) -> Imported:
    count = nasbench101.add(path, nasbench101_files.complete(path, rows))
    name = nasbench101.NasBench101Table.name
    return Imported(count, nasbench101.CELL_COUNTS[0], name, nasbench101.imported_path())


def _add_201(path: Path, rows: dict[Any, Any]) -> Imported:
    count, table = nasbench201.add(path, rows), nasbench201.NasBench201Table
    return Imported(count, table.cell_count, table.name, nasbench201.imported_path())
