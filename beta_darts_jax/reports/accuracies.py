"""How a benchmark's figures are shown: their titles, and the cells that need no search."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from beta_darts_jax.benchmarks.benchmark import COLUMNS, DATA_SETS, Benchmark, Entry
from beta_darts_jax.genotypes.spaces import Architecture
from beta_darts_jax.reports.sheets import Sheet, Spread

NOT_IN_TABLE = "This cell is not in the table."


def about(kind: type[Architecture], table: Benchmark | None) -> str:
    """The data sets that a benchmark's accuracies, or else a space's sizes, are about."""
    names = [DATA_SETS[c.split("_")[0]] for c in table.measured] if table else kind.scales
    *others, last = dict.fromkeys(name.split()[0] for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def not_about_own(sheet: Sheet, kind: type[Architecture], table: Benchmark | None) -> Sheet:
    """In the title, which stays with a table that is copied elsewhere."""
    label = f"figures for {about(kind, table)}, not for your data"
    return dataclasses.replace(sheet, title=f"{sheet.title} ({label})")


def column_title(column: str, separator: str = "\n") -> str:
    data_set, split = column.split("_")
    return DATA_SETS[data_set] + separator + split


def accuracy_title(table: Benchmark) -> str:
    return f"{table.name} accuracy (%) after {table.epochs} epochs of training"


def baseline_rows(table: Benchmark, columns: list[str]) -> list[list[Any]]:
    """Those of which anything is known."""
    labels = {table.reference.key: f"{table.reference.label}, no search"}
    labels |= {"median": "median cell", "optimum": "optimum"}
    baselines = table.baselines()
    rows = {label: [baselines[name][c] for c in columns] for name, label in labels.items()}
    return [[label, *values] for label, values in rows.items() if any(values)]


def baseline_note(table: Benchmark) -> str:
    cells = f"all {table.cell_count:,} cells of {table.scope}"
    note = f"The median and the optimum are over {cells}, in each column alone."
    return note if any(table.baselines()["median"].values()) else ""


def accuracy_sheet(
    table: Benchmark, entries: Mapping[str, Entry], mean_label: str | None = None
) -> Sheet:
    known = [entry.benchmark for entry in entries.values()]
    columns = [c for c in COLUMNS if any(row[c] is not None for row in known)]
    rows: list[list[Any]] = []
    for name, entry in entries.items():
        rows.append([name, *(entry.benchmark[c] for c in columns)])
        if any(entry.rank.values()):
            rows.append([f"  rank of {table.cell_count:,}", *(entry.rank[c] for c in columns)])
    if mean_label:
        rows.append([mean_label, *(Spread.of([row[c] for row in known]) for c in columns)])
    header, references = ["", *map(column_title, columns)], baseline_rows(table, columns)
    return Sheet(accuracy_title(table), header, rows, baseline_note(table), references)
