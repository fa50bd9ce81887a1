"""A search's cells beside their benchmark figures or their sizes."""

import dataclasses
import functools
import shlex
from pathlib import Path
from typing import Any

from beta_darts_jax.benchmarks.benchmark import COLUMNS, Accuracies, Benchmark, Entry
from beta_darts_jax.benchmarks.spaces import load_table
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.genotypes.baselines import has_baselines
from beta_darts_jax.genotypes.spaces import Architecture, genotype_class
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.results import RunResult, Status
from beta_darts_jax.reports.accuracies import NOT_IN_TABLE, about, accuracy_sheet, not_about_own
from beta_darts_jax.reports.cells import cell_of, has_alpha, has_collapsed, has_own_operation
from beta_darts_jax.reports.sheets import Sheet
from beta_darts_jax.reports.sizes import (
    SIZE_TITLE,
    describe_scales,
    mean_sizes,
    millions,
    networks,
    networks_json,
    size_columns,
    size_remarks,
)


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
        sets = about(kind := genotype_class(self.runs[0].space), self.table)
        figures = f"{self.table.name}'s figures" if self.table else "The sizes of networks"
        text = f"{figures} are about {sets}, and not about {self.own_data}."
        if has_baselines(kind):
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
            sheet = accuracy_sheet(self.table, rows, mean if is_whole else None)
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


def _size_sheet(cells: dict[str, Architecture], mean_label: str) -> Sheet:
    kind = type(next(iter(cells.values())))
    rows: list[list[Any]] = [[name, *millions(cell).values()] for name, cell in cells.items()]
    if len(cells) > 1 and any(means := mean_sizes(kind, list(cells.values()))):
        rows.append([mean_label, *means])
    return Sheet(SIZE_TITLE, ["", *size_columns(kind).values()], rows, describe_scales(kind))
