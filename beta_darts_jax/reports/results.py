"""Results beside their benchmark figures, as text and as JSON values."""

import dataclasses
import io
import statistics
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as TextTable

from beta_darts_jax.benchmarks.table import COLUMNS, DATA_SETS, Accuracies, Entry, Table
from beta_darts_jax.genotypes.nasbench201 import CELL_COUNT, Cell
from beta_darts_jax.records.results import RunResult, Status

_BASELINES = {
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
    """The benchmark's row for each seed that found a cell."""
    baselines: dict[str, Accuracies]

    @classmethod
    def of(cls, folder: Path, data: str, runs: tuple[RunResult, ...]) -> "SearchResult":
        table = Table.load()
        entries = {run.seed: table.entry(Cell.parse(run.genotype)) for run in runs if run.genotype}
        return cls(folder, data, runs, entries, table.baselines())

    def to_json(self) -> dict[str, object]:
        runs = []
        for run in self.runs:
            entry, unknown = self.entries.get(run.seed), dict.fromkeys(COLUMNS)
            benchmark, rank = (entry.benchmark, entry.rank) if entry else (unknown, unknown)
            runs.append(run.outcome() | {"benchmark": benchmark, "rank": rank})
        context = {"baselines": self.baselines, "data": self.data, "folder": str(self.folder)}
        return {"runs": runs, **context}

    def __str__(self) -> str:
        parts = [f"Searched on {self.data}.", *map(_describe, self.runs)]
        if self.entries:
            rows = {f"seed {seed}": entry for seed, entry in self.entries.items()}
            parts.append(_accuracy_table(rows, self.baselines, left_out=len(self.runs) - len(rows)))
        return "\n\n".join([*parts, f"History, figures and checkpoints: {self.folder}"])


def _describe(run: RunResult) -> str:
    if run.status == Status.DIVERGED:
        return (
            f"Seed {run.seed} diverged in epoch {run.epochs + 1} and found no cell; "
            "a lower --weight-lr or --alpha-lr may help."
        )
    fired = " / ".join(str(firing.epoch) if firing else "–" for firing in run.criteria.values())
    return (
        f"Seed {run.seed} {run.status} after epoch {run.epochs} at a training loss of "
        f"{run.history[-1].train_loss:.2f}; criteria 1 / 2 / 3 fired after {fired}.\n{run.genotype}"
    )


def _accuracy_table(
    entries: dict[str, Entry], baselines: dict[str, Accuracies], left_out: int = 0
) -> str:
    rows = [entry.benchmark for entry in entries.values()]
    columns = [c for c in COLUMNS if any(row[c] is not None for row in rows)]
    table = TextTable("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        data_set, split = column.split("_")
        table.add_column(f"{DATA_SETS[data_set]}\n{split}", justify="right")
    for name, entry in entries.items():
        table.add_row(name, *(_number(entry.benchmark[c], ".2f") for c in columns))
        table.add_row(f"  rank of {CELL_COUNT:,}", *(_number(entry.rank[c], ",") for c in columns))
    if len(rows) > 1:
        label = f"mean ± std of {len(rows)}" + f" ({left_out} diverged)" * bool(left_out)
        table.add_row(label, *(_mean_and_std([row[c] for row in rows]) for c in columns))
    table.add_section()
    for name, label in _BASELINES.items():
        table.add_row(label, *(_number(baselines[name][c], ".2f") for c in columns))

    text = io.StringIO()
    Console(file=text, width=200, color_system=None, force_jupyter=False).print(table)
    lines = [
        "NAS-Bench-201 accuracy (%) after 200 epochs of training:",
        *(line.rstrip() for line in text.getvalue().splitlines()),
        "The median and the optimum are taken in each column alone.",
    ]
    if len(columns) < len(COLUMNS):
        lines.append("`beta-darts import-benchmark FILE` adds the test accuracies.")
    return "\n".join(lines)


def _number(value: float | None, style: str) -> str:
    return "–" if value is None else format(value, style)


def _mean_and_std(values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return "–"
    return f"{statistics.fmean(known):.2f} ± {statistics.stdev(known):.2f}"
