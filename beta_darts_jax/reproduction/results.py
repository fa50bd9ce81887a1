"""A table's measured figures beside the published ones."""

import dataclasses
import functools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from beta_darts_jax.benchmarks.benchmark import Benchmark
from beta_darts_jax.records.folders import SeedFolder
from beta_darts_jax.reports.accuracies import baseline_rows
from beta_darts_jax.reports.sheets import Duration, Sheet, Spread
from beta_darts_jax.reproduction.columns import COLUMNS, SEARCH, Column, Outcome
from beta_darts_jax.reproduction.published import Published
from beta_darts_jax.reproduction.tables import Row, Table

_SOURCES = {"paper": "published", "quoted": "published, quoted"}
_LEGEND = (
    "Mean ± sample standard deviation over the seeds. A dash was not run or not published. The "
    "difference is measured minus published."
)


@dataclasses.dataclass(frozen=True)
class RowResult:
    row: Row
    seeds: int
    """How many it asks for; 0 for a row that is only published."""
    outcomes: Sequence[Outcome]
    published: Published | None

    def values(self, column: str) -> list[float | None]:
        """Of the seeds that have a genotype, and no run left to do."""
        read = COLUMNS[column].read
        return [read(each) for each in self.outcomes if each.is_whole and not each.found_nothing]

    def measured(self, column: str) -> Spread | None:
        return Spread.of(self.values(column))

    def expected(self, column: str) -> Spread | None:
        return self.published.values[column] if self.published else None

    def difference(self, column: str) -> float | None:
        ours, theirs = self.measured(column), self.expected(column)
        return ours.mean - theirs.mean if ours and theirs else None

    @property
    def progress(self) -> str:
        diverged = sum(each.has_diverged for each in self.outcomes)
        count = f"{sum(each.is_whole for each in self.outcomes)} of {self.seeds}" * (
            not self.row.counted
        )
        return count + f", {diverged} diverged" * bool(diverged)


@dataclasses.dataclass(frozen=True)
class TableResult:
    table: Table
    rows: Sequence[RowResult]
    benchmark: Benchmark | None = dataclasses.field(repr=False)
    warning: str = ""
    """Why this is not the paper's setting."""

    @property
    def title(self) -> str:
        return self.warning + self.table.title

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        return {name: COLUMNS[name] for name in self.table.columns}

    def sheets(self) -> dict[str, Sheet]:
        return {"results": self.comparison(), "seeds": self._seeds(), "cost": self._cost()}

    def comparison(self) -> Sheet:
        rows = [line for each in self.rows for line in self._compared(each)]
        is_quoted = any(each.published and each.published.source == "quoted" for each in self.rows)
        quoted = "The paper took quoted rows from other papers." * is_quoted
        note = " ".join(
            filter(None, (_LEGEND, quoted, self.table.note, gap(self.table, self.benchmark)))
        )
        header = ["Method", "Row", "Figures", "Seeds", *self._titles]
        return Sheet(self.title, header, rows, note, list(self._baselines()))

    def to_json(self) -> dict[str, Any]:
        def row(each: RowResult) -> dict[str, Any]:
            spreads = {"measured": each.measured, "published": each.expected}
            seeds = [
                {"seed": one.seed, "genotype": one.genotype, "diverged": one.has_diverged}
                | {name: column.read(one) for name, column in self.columns.items()}
                | {"seconds": {name: folder.seconds for name, folder in one.folders.items()}}
                for one in each.outcomes
            ]
            return {
                "method": each.row.method,
                "row": each.row.name,
                "source": each.published and each.published.source,
                **{
                    kind: {name: (found := read(name)) and vars(found) for name in self.columns}
                    for kind, read in spreads.items()
                },
                "difference": {name: each.difference(name) for name in self.columns},
                "seeds": seeds,
            }

        return {"name": self.table.name, "title": self.title, "rows": list(map(row, self.rows))}

    @property
    def _titles(self) -> list[str]:
        return [column.title for column in self.columns.values()]

    def _compared(self, each: RowResult) -> Iterator[list[Any]]:
        def line(kind: str, seeds: str, values: Iterator[Spread | None]) -> list[Any]:
            shown = (
                round(value.mean) if value and column.is_count else value
                for column, value in zip(self.columns.values(), values, strict=True)
            )
            return [each.row.method, each.row.name, kind, seeds, *shown]

        if each.seeds:
            yield line("measured", each.progress, map(each.measured, self.columns))
        if each.published:
            source = _SOURCES.get(each.published.source, f"published, {each.published.source}")
            yield line(source, "", map(each.expected, self.columns))
        differences = list(map(each.difference, self.columns))
        if any(value is not None for value in differences):
            yield line("difference", "", (Spread.of([value]) for value in differences))

    def _baselines(self) -> Iterator[list[Any]]:
        quoted = [column.benchmark for column in self.columns.values()]
        names = list(dict.fromkeys(filter(None, quoted)))
        if not (self.benchmark and names):
            return
        moments = self.benchmark.moments
        rows = {"random cell": {name: Spread(*moments[name]) for name in names if name in moments}}
        for label, *values in baseline_rows(self.benchmark, names):
            spreads: Any = (Spread.of([value]) for value in values)
            rows[label.removesuffix(", no search")] = dict(zip(names, spreads, strict=True))
        for label, by_name in rows.items():
            if any(by_name.values()):
                yield [label, "no search", "benchmark", "", *(by_name.get(n or "") for n in quoted)]

    def _seeds(self) -> Sheet:
        rows = [
            [
                *(each.row.method, each.row.name, str(outcome.seed)),
                *(column.read(outcome) for column in self.columns.values()),
                "diverged " * outcome.has_diverged + (outcome.genotype or ""),
            ]
            for each in self.rows
            for outcome in each.outcomes
            if outcome.seed is not None
        ]
        header = ["Method", "Row", "Seed", *self._titles, "Cell"]
        return Sheet(f"{self.title}, by seed", header, rows)

    def _cost(self) -> Sheet:
        rows = []
        for each in self.rows:
            by_run: dict[str, list[SeedFolder]] = {}
            for name, folder in (item for one in each.outcomes for item in one.folders.items()):
                by_run.setdefault(name, []).append(folder)
            if cost := each.published and each.published.cost:
                by_run.setdefault(SEARCH, [])
            for name, folders in by_run.items():
                seconds = [folder.seconds for folder in folders]
                starts = (start for folder in folders for start in folder.manifest()["starts"])
                devices = dict.fromkeys(f"{one['devices']} × {one['device']}" for one in starts)
                mean = Duration(statistics.fmean(seconds)) if seconds and all(seconds) else None
                own = run_title(name), len(folders), mean, ", ".join(devices) or None
                rows.append(
                    [each.row.method, each.row.name, *own, (name == SEARCH and cost) or None]
                )
        header = ["Method", "Row", "Run", "Seeds", "Time of one", "Devices", "Published"]
        note = "The mean time of a run's steps, without start-up. Runs side by side share theirs."
        return Sheet(f"{self.title}, cost", header, rows, note)


def gap(table: Table, benchmark: Benchmark | None) -> str | None:
    """What to say if the benchmark lacks any cell of a column that the table quotes."""
    quoted = {COLUMNS[name].benchmark for name in table.columns} - {None}
    if not benchmark or quoted <= set(benchmark.moments):
        return None
    return " ".join(f"{benchmark.name} is not wholly imported. {benchmark.hint}".split())


def run_title(name: str) -> str:
    """For a key of `Outcome.folders`."""
    return name if name == SEARCH else f"training on {name}"
