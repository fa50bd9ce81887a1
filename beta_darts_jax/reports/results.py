"""Results beside their benchmark figures, as text and as JSON values."""

import dataclasses
from pathlib import Path
from typing import Any

from beta_darts_jax.benchmarks.table import COLUMNS, DATA_SETS, Accuracies, Entry, Table
from beta_darts_jax.genotypes.nasbench201 import CELL_COUNT, Cell
from beta_darts_jax.records.results import RunResult, Status
from beta_darts_jax.reports.sheets import Sheet, Spread

ACCURACY_TITLE = "NAS-Bench-201 accuracy (%) after 200 epochs of training"
BASELINES = {
    "all_conv_3x3": "all 3×3, no search",
    "median": "median cell",
    "optimum": "optimum",
}


@dataclasses.dataclass(frozen=True)
class LookupResult(Entry):
    """A cell's row of NAS-Bench-201. Printing it gives the command's table."""

    index: int
    baselines: dict[str, Accuracies]

    def to_json(self) -> dict[str, object]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        size = f"{self.parameters:,} parameters and {1000 * (self.latency_s or 0):.1f} ms latency"
        table = _accuracy_table({"this cell": self}, self.baselines)
        return f"{self.genotype}\nCell {self.index}: {size} on CIFAR-10\n\n{table}"


def lookup(genotype: str | int) -> LookupResult:
    """Looks a cell up by its string or its index in the benchmark."""
    cell, table = Cell.parse(str(genotype)), Table.load()
    return LookupResult(**vars(table.entry(cell)), index=cell.index, baselines=table.baselines())


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """The runs of a search, in the order of their seeds. Printing it gives the command's table."""

    folder: Path
    data: str
    """Which images were searched on."""
    runs: tuple[RunResult, ...]
    entries: dict[int, Entry]
    """The benchmark's row for each seed that found one of its cells."""
    baselines: dict[str, Accuracies]

    @classmethod
    def of(
        cls, folder: Path, data: str, runs: tuple[RunResult, ...], table: Table
    ) -> "SearchResult":
        cells = {run.seed: cell_of(run) for run in runs if run.genotype}
        entries = {seed: table.entry(cell) for seed, cell in cells.items() if cell.in_benchmark}
        return cls(folder, data, runs, entries, table.baselines())

    def to_json(self) -> dict[str, object]:
        runs = []
        for run in self.runs:
            entry, unknown = self.entries.get(run.seed), dict.fromkeys(COLUMNS)
            benchmark, rank = (entry.benchmark, entry.rank) if entry else (unknown, unknown)
            runs.append(
                run.outcome() | {"in_benchmark": bool(entry), "benchmark": benchmark, "rank": rank}
            )
        context = {"baselines": self.baselines, "data": self.data, "folder": str(self.folder)}
        return {"runs": runs, **context}

    def __str__(self) -> str:
        parts = [f"Searched on {self.data}.", *map(_describe, self.runs)]
        if self.entries:
            rows = {f"seed {seed}": entry for seed, entry in self.entries.items()}
            diverged = sum(not run.genotype for run in self.runs)
            # A mean over only the cells that the benchmark holds would be biased.
            is_whole = 1 < len(rows) == len(self.runs) - diverged
            mean = f"mean ± std of {len(rows)}" + f" ({diverged} diverged)" * bool(diverged)
            parts.append(_accuracy_table(rows, self.baselines, mean if is_whole else None))
        return "\n\n".join([*parts, f"History, figures and checkpoints: {self.folder}"])


def cell_of(run: RunResult, genotype: str | None = None) -> Cell:
    """The found cell, or another that the run passed through."""
    return Cell.parse(genotype or str(run.genotype), run.choices[0].options)


def column_title(column: str, separator: str = "\n") -> str:
    data_set, split = column.split("_")
    return DATA_SETS[data_set] + separator + split


def _describe(run: RunResult) -> str:
    if run.status == Status.DIVERGED:
        when = "while DARTS+PT tuned it" if run.projection else f"in epoch {run.epochs + 1}"
        return (
            f"Seed {run.seed} diverged {when} and found no cell; "
            "a lower --weight-lr or --alpha-lr may help."
        )
    fired = " / ".join(str(firing.epoch) if firing else "–" for firing in run.criteria.values())
    lines = [
        f"Seed {run.seed} {run.status} after epoch {run.epochs} at a training loss of "
        f"{run.history[-1].train_loss:.2f}; criteria 1 / 2 / 3 fired after {fired}."
        + " DARTS+PT then derived:"
        * bool(run.projection),
        str(run.genotype),
    ]
    if not cell_of(run).in_benchmark:
        lines.append("This cell uses an operation of your own, so it has no benchmark row.")
    return "\n".join(lines)


def _accuracy_table(
    entries: dict[str, Entry], baselines: dict[str, Accuracies], mean_label: str | None = None
) -> str:
    known = [entry.benchmark for entry in entries.values()]
    columns = [c for c in COLUMNS if any(row[c] is not None for row in known)]
    rows: list[list[Any]] = []
    for name, entry in entries.items():
        rows.append([name, *(entry.benchmark[c] for c in columns)])
        rows.append([f"  rank of {CELL_COUNT:,}", *(entry.rank[c] for c in columns)])
    if mean_label:
        rows.append([mean_label, *(Spread.of([row[c] for row in known]) for c in columns)])
    references = [[label, *map(baselines[name].get, columns)] for name, label in BASELINES.items()]
    note = "The median and the optimum are taken in each column alone."
    text = Sheet(ACCURACY_TITLE, ["", *map(column_title, columns)], rows, note, references).text()
    hint = "\n`beta-darts import-benchmark FILE` adds the test accuracies."
    return text + hint * (len(columns) < len(COLUMNS))
