"""Results beside their benchmark figures or their sizes, as text and as JSON values."""

import dataclasses
import functools
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beta_darts_jax.benchmarks.benchmark import COLUMNS, DATA_SETS, Accuracies, Benchmark, Entry
from beta_darts_jax.benchmarks.spaces import cell_named, load_table
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.spaces import Architecture, genotype_class, parse_genotype
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.results import RunResult, Status
from beta_darts_jax.reports.cells import cell_of, has_alpha, has_collapsed, has_own_operation
from beta_darts_jax.reports.sheets import Sheet, Spread
from beta_darts_jax.reports.sizes import (
    COUNTED,
    SIZE_TITLE,
    Network,
    describe_scales,
    fixes_depth,
    mean_sizes,
    millions,
    networks,
    networks_json,
    size_columns,
    size_remarks,
)

NOT_IN_TABLE = "This cell is not in the table."


@dataclasses.dataclass(frozen=True, kw_only=True)
class LookupResult(Entry):
    """A cell's row of its benchmark. Printing it gives the command's table."""

    baselines: dict[str, Accuracies]
    structure: Any
    """The genotype as a JSON value."""
    table: Benchmark = dataclasses.field(repr=False, compare=False)

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "table"}

    def __str__(self) -> str:
        rows = {"this cell": self}
        figures = (
            "\n" + _accuracy_sheet(self.table, rows).text() if self.in_benchmark else NOT_IN_TABLE
        )
        lines = self.genotype, self.table.describe(self), figures, self.table.hint
        return "\n".join(filter(None, lines))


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
            layers = None if fixes_depth(genotype_class(self.space)) else scale.layers
            shape = scale.channels, layers, scale.classes, scale.image_size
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
        genotype: Anything that `parse_genotype` reads, or the hash of a cell in the table.
        channels, layers, classes, image_size: Replace those of the space's usual networks.
    """
    given = genotype if isinstance(genotype, os.PathLike) else str(genotype)
    cell = cell_named(os.fspath(given)) or parse_genotype(given)
    asked = {"channels": channels, "layers": layers, "classes": classes, "image_size": image_size}
    changes: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    if not changes and (table := load_table(cell.space)):
        context = {"baselines": table.baselines(), "structure": cell.to_json(), "table": table}
        return LookupResult(**vars(table.entry(cell)), **context)
    if not cell.scales:
        raise UserError(f"{cell.space} has no stand-alone network; drop {', '.join(changes)}.")
    if "layers" in changes and fixes_depth(type(cell)):
        raise UserError(f"A {cell.space} genotype lists its own layers; drop layers.")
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
    table: Benchmark | None = dataclasses.field(repr=False, compare=False)

    @classmethod
    def of(
        cls, folder: Path, data: str, runs: tuple[RunResult, ...], table: Benchmark | None = None
    ) -> SearchResult:
        """`table` saves loading that of the runs' space."""
        if not (table := table or (load_table(runs[0].space) if runs else None)):
            return cls(folder, data, runs, {}, {}, None)
        found = {run.seed: table.entry(cell_of(run)) for run in runs if run.genotype}
        entries = {seed: entry for seed, entry in found.items() if entry.in_benchmark}
        return cls(folder, data, runs, entries, table.baselines(), table)

    @functools.cached_property
    def own_data(self) -> str | None:
        """The name of the searched images, if they are the user's own."""
        from beta_darts_jax.data.sources import is_own  # It imports Pillow.

        names = (run.identity().data["name"] for run in SearchFolder(self.folder).runs()[:1])
        return next(filter(is_own, names), None)

    @property
    def caveat(self) -> str | None:
        """After a search on own data, what its figures are about."""
        if not (self.own_data and self.runs):
            return None
        sets = _about(genotype_class(self.runs[0].space), self.table)
        figures = f"{self.table.name}'s figures" if self.table else "The sizes of networks"
        text = f"{figures} are about {sets}, and not about {self.own_data}."
        if SPACES[self.runs[0].space].network:
            command = f"beta-darts train {shlex.quote(str(self.folder))} --baselines --seeds 0 1 2"
            text += f"\n`{command}` tells whether the search helped there."
        return text

    def to_json(self) -> dict[str, object]:
        context: dict[str, object] = {
            "baselines": self.baselines,
            "data": self.data,
            "folder": str(self.folder),
        }
        context["caveat"] = self.caveat
        return {"runs": [run.outcome() | self._measured(run) for run in self.runs], **context}

    def __str__(self) -> str:
        parts = [f"Searched on {self.data}.", *map(self._describe, self.runs)]
        if staged := [run for run in self.runs if run.genotype and not has_alpha(run)]:
            from beta_darts_jax.reports.curriculum import stages_sheet  # It imports Matplotlib.

            parts.append(stages_sheet(staged).text())
        found = {f"seed {run.seed}": cell_of(run) for run in self.runs if run.genotype}
        diverged = len(self.runs) - len(found)
        mean = f"mean ± std of {len(found)}" + f" ({diverged} diverged)" * bool(diverged)
        if found and self.table:
            rows = {f"seed {seed}": entry for seed, entry in self.entries.items()}
            # A mean over only the cells that the table holds would be biased.
            is_whole = 1 < len(rows) == len(found)
            sheet = _accuracy_sheet(self.table, rows, mean if is_whole else None)
            figures = self._labelled(sheet) if rows else ""
            parts += ["\n".join(filter(None, (figures, self.table.hint))), self.caveat or ""]
        elif found:
            sizes = self._labelled(_size_sheet(found, mean))
            parts += [sizes, self.caveat or training_hint(self.folder, self.runs[0].space)]
        return "\n\n".join(
            [*filter(None, parts), f"History, figures and checkpoints: {self.folder}"]
        )

    def _labelled(self, sheet: Sheet) -> str:
        kind = genotype_class(self.runs[0].space)
        return (not_about_own(sheet, kind, self.table) if self.own_data else sheet).text()

    def _measured(self, run: RunResult) -> dict[str, object]:
        unknown = Entry("", False, dict.fromkeys(COLUMNS), dict.fromkeys(COLUMNS))
        if not self.table:
            known = {name: vars(unknown)[name] for name in ("in_benchmark", "benchmark", "rank")}
            return known | {"sizes": run.genotype and networks_json(cell_of(run))}
        entry = self.table.entry(cell_of(run)) if run.genotype else unknown
        path = [self.table.accuracies(cell_of(run, epoch.genotype)) for epoch in run.history]
        trajectory = {column: [each[column] for each in path] for column in self.table.followed}
        return vars(entry) | {"genotype": run.genotype, "trajectory": trajectory}

    def _describe(self, run: RunResult) -> str:
        if run.status == Status.DIVERGED:
            when = "while DARTS+PT tuned it" if run.projection else f"in epoch {run.epochs + 1}"
            rates = "--weight-lr" + " or --alpha-lr" * has_alpha(run)
            return f"Seed {run.seed} diverged {when} and found no cell; a lower {rates} may help."
        fired = " / ".join(str(firing.epoch) if firing else "–" for firing in run.criteria.values())
        lines = [
            f"Seed {run.seed} {run.status} after epoch {run.epochs} at a training loss of "
            f"{run.history[-1].train_loss:.2f}"
            + (f"; criteria 1 / 2 / 3 fired after {fired}." if fired else ".")
            + " DARTS+PT then derived:" * bool(run.projection),
            str(run.genotype),
        ]
        cell = cell_of(run)
        if not self.table:
            collapse = f"It has collapsed: most operations of its {cell.main_cell} have no weights."
            lines += [collapse] * has_collapsed(run) + size_remarks(networks(cell))
        elif has_own_operation(cell):
            lines.append("This cell uses an operation of your own, so it has no benchmark row.")
        elif run.seed not in self.entries:
            lines.append(NOT_IN_TABLE)
        return "\n".join(lines)


def training_hint(folder: Path, space: str) -> str:
    if not SPACES[space].network:
        return "This space has no benchmark, and no network to train."
    command = f"beta-darts train {shlex.quote(str(folder))}"
    return f"This space has no benchmark; `{command}` gives the accuracies of a search's cells."


def _about(kind: type[Architecture], table: Benchmark | None) -> str:
    """The data sets that a benchmark's accuracies, or else a space's sizes, are about."""
    names = [DATA_SETS[c.split("_")[0]] for c in table.measured] if table else kind.scales
    *others, last = dict.fromkeys(name.split()[0] for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def not_about_own(sheet: Sheet, kind: type[Architecture], table: Benchmark | None) -> Sheet:
    """In the title, which stays with a table that is copied elsewhere."""
    label = f"figures for {_about(kind, table)}, not for your data"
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


def _size_sheet(cells: dict[str, Architecture], mean_label: str) -> Sheet:
    kind = type(next(iter(cells.values())))
    rows: list[list[Any]] = [[name, *millions(cell).values()] for name, cell in cells.items()]
    if len(cells) > 1 and any(means := mean_sizes(kind, list(cells.values()))):
        rows.append([mean_label, *means])
    return Sheet(SIZE_TITLE, ["", *size_columns(kind).values()], rows, describe_scales(kind))


def _accuracy_sheet(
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
