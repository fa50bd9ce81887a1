"""Results beside their benchmark figures or their sizes, as text and as JSON values."""

import dataclasses
import os
import shlex
from pathlib import Path
from typing import Any

from beta_darts_jax.benchmarks.table import COLUMNS, DATA_SETS, Accuracies, Entry, Table
from beta_darts_jax.genotypes.nasbench201 import CELL_COUNT
from beta_darts_jax.genotypes.spaces import Architecture, genotype_class, parse_genotype
from beta_darts_jax.records.results import RunResult, Status
from beta_darts_jax.reports.cells import cell_of, has_collapsed, has_own_operation
from beta_darts_jax.reports.sheets import Sheet, Spread
from beta_darts_jax.reports.sizes import (
    COUNTED,
    SIZE_TITLE,
    Network,
    describe_scales,
    mean_sizes,
    millions,
    networks,
    networks_json,
    size_columns,
    size_remarks,
)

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


@dataclasses.dataclass(frozen=True)
class SizeResult:
    """The networks of a genotype that no benchmark holds. Printing it gives the command's table."""

    genotype: str
    space: str
    structure: Any
    """The genotype as a JSON value."""
    sizes: dict[str, Network]
    benchmark: Accuracies = dataclasses.field(default_factory=lambda: dict.fromkeys(COLUMNS))

    def to_json(self) -> dict[str, object]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        def row(name: str, network: Network) -> list[Any]:
            scale, madds = network.scale, network.madds
            shape = scale.channels, scale.layers, scale.classes, scale.image_size
            return [name, *shape, network.parameters, madds and madds / 1e6]

        header = ["Built as for", "Channels", "Layers", "Classes", "Image size"]
        rows = [row(*each) for each in self.sizes.items()]
        table = Sheet(SIZE_TITLE, [*header, "Parameters", "MAdds (M)"], rows, COUNTED).text()
        return "\n".join([self.genotype, "", table, *size_remarks(self.sizes)])


def lookup(
    genotype: str | int | os.PathLike[str] | Architecture,
    *,
    channels: int | None = None,
    layers: int | None = None,
    classes: int | None = None,
    image_size: int | None = None,
) -> LookupResult | SizeResult:
    """A cell's row of the benchmark or, for another space or another scale, its sizes.

    Args:
        genotype: Anything that `parse_genotype` reads, or an index in the benchmark.
        channels, layers, classes, image_size: Replace those of the space's usual networks.
    """
    cell = parse_genotype(genotype if isinstance(genotype, os.PathLike) else str(genotype))
    asked = {"channels": channels, "layers": layers, "classes": classes, "image_size": image_size}
    changes: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    if cell.has_benchmark and not changes and (table := Table.load()).holds(cell):
        entry = table.entry(cell)
        return LookupResult(**vars(entry), index=cell.index, baselines=table.baselines())
    scales = {name: dataclasses.replace(scale, **changes) for name, scale in cell.scales.items()}
    return SizeResult(str(cell), cell.space, cell.to_json(), networks(cell, scales))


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
    """Empty for a space with no benchmark."""

    @classmethod
    def of(
        cls, folder: Path, data: str, runs: tuple[RunResult, ...], table: Table | None = None
    ) -> "SearchResult":
        table = table or Table.load()
        cells = {run.seed: cell_of(run) for run in runs if run.genotype}
        entries = {seed: table.entry(cell) for seed, cell in cells.items() if table.holds(cell)}
        has_benchmark = all(genotype_class(run.space).has_benchmark for run in runs)
        return cls(folder, data, runs, entries, table.baselines() if has_benchmark else {})

    def to_json(self) -> dict[str, object]:
        runs = []
        for run in self.runs:
            entry, unknown = self.entries.get(run.seed), dict.fromkeys(COLUMNS)
            benchmark, rank = (entry.benchmark, entry.rank) if entry else (unknown, unknown)
            runs.append(
                run.outcome() | {"in_benchmark": bool(entry), "benchmark": benchmark, "rank": rank}
            )
            if not self.baselines:
                runs[-1]["sizes"] = run.genotype and networks_json(cell_of(run))
        context = {"baselines": self.baselines, "data": self.data, "folder": str(self.folder)}
        return {"runs": runs, **context}

    def __str__(self) -> str:
        parts = [f"Searched on {self.data}.", *map(_describe, self.runs)]
        found = {f"seed {run.seed}": cell_of(run) for run in self.runs if run.genotype}
        diverged = len(self.runs) - len(found)
        mean = f"mean ± std of {len(found)}" + f" ({diverged} diverged)" * bool(diverged)
        if self.entries:
            rows = {f"seed {seed}": entry for seed, entry in self.entries.items()}
            # A mean over only the cells that the benchmark holds would be biased.
            is_whole = 1 < len(rows) == len(found)
            parts.append(_accuracy_table(rows, self.baselines, mean if is_whole else None))
        elif found and not self.baselines:
            parts += [_size_table(found, mean), training_hint(self.folder)]
        return "\n\n".join([*parts, f"History, figures and checkpoints: {self.folder}"])


def training_hint(folder: Path) -> str:
    command = f"beta-darts train {shlex.quote(str(folder))}"
    return f"This space has no benchmark; `{command}` gives the accuracies of a search's cells."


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
    if not (cell := cell_of(run)).has_benchmark:
        collapse = f"It has collapsed: most edges of its {cell.main_cell} have no weights."
        lines += [collapse] * has_collapsed(run) + size_remarks(networks(cell))
    elif has_own_operation(cell):
        lines.append("This cell uses an operation of your own, so it has no benchmark row.")
    return "\n".join(lines)


def _size_table(cells: dict[str, Architecture], mean_label: str) -> str:
    kind = type(next(iter(cells.values())))
    rows: list[list[Any]] = [[name, *millions(cell).values()] for name, cell in cells.items()]
    if len(cells) > 1 and any(means := mean_sizes(kind, list(cells.values()))):
        rows.append([mean_label, *means])
    return Sheet(SIZE_TITLE, ["", *size_columns(kind).values()], rows, describe_scales(kind)).text()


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
