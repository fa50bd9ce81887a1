"""`reproduce`."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from beta_darts_jax.api.cluster import run_shard, submit
from beta_darts_jax.config.checks import OneOf, as_tuple
from beta_darts_jax.config.cluster import ClusterConfig
from beta_darts_jax.config.labels import describe
from beta_darts_jax.config.reproduction import ReproductionConfig
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note
from beta_darts_jax.reports.shards import RunOutcome, RunsFailed, ShardReport
from beta_darts_jax.reproduction.columns import COLUMNS
from beta_darts_jax.reproduction.figures import FIGURES
from beta_darts_jax.reproduction.lines import Line, select
from beta_darts_jax.reproduction.planning import Estimate
from beta_darts_jax.reproduction.published import read_published
from beta_darts_jax.reproduction.results import RowResult, TableResult, gap
from beta_darts_jax.reproduction.store import Store
from beta_darts_jax.reproduction.tables import Row, Table
from beta_darts_jax.reproduction.writing import write_table
from beta_darts_jax.runs import hosts
from beta_darts_jax.runs.plan import DEFAULT_ROOT


@dataclasses.dataclass(frozen=True)
class Reproduction:
    """Printing it gives the rows that were asked for."""

    tables: dict[str, TableResult]
    folder: Path
    """It holds one of each table's name."""
    smoke: bool
    chosen: Sequence[Line] = dataclasses.field(repr=False)

    def to_json(self) -> dict[str, Any]:
        tables = [each.to_json() for each in self.tables.values()]
        return {"smoke": self.smoke, "folder": str(self.folder), "tables": tables}

    def __str__(self) -> str:
        texts = []
        for name, result in self.tables.items():
            asked = [line.row for line in self.chosen if line.table is result.table]
            is_all = len(asked) == len(result.table.rows)
            if rows := [each for each in result.rows if is_all or each.row in asked]:
                texts.append(dataclasses.replace(result, rows=rows).comparison().text())
                texts.append(f"All rows, each seed, the cost and the figures: {self.folder / name}")
        return "\n\n".join(texts)


def reproduce(
    tables: Table | Iterable[Table],
    config: ReproductionConfig | None = None,
    /,
    where: ClusterConfig | None = None,
    published: Path | str | None = None,
    **changes: Any,
) -> Reproduction | Estimate | ShardReport:
    """Runs what is missing of the chosen rows, and writes the tables with all that has ended.

    Args:
        where: A shard or a cluster; this process if omitted.
        published: The folder with the paper's figures, in a CSV file for each table.
        **changes: Fields of `ReproductionConfig`, as in `reproduce(table, rows=["1%"])`.

    Raises:
        UserError: For a bad option, or a missing data set or benchmark, before any run starts.
        RunsFailed: If some runs failed, once the others are done and the tables are written.
    """
    config = dataclasses.replace(config or ReproductionConfig(), **changes)
    where, tables = where or ClusterConfig(), as_tuple(tables)
    root = Path(config.out or DEFAULT_ROOT).expanduser()
    store = Store(root / "smoke" if config.smoke else root)
    _check_names(tables)
    lines = [Line(table, row, config) for table in tables for row in table.rows]
    chosen = select(lines, config)
    figures = {t.name: read_published(Path(published) if published else None, t) for t in tables}

    if config.plan:
        return Estimate.of(chosen, store, _warning(config))
    runner = _Runner(store, where)
    if not config.collect:
        _check(chosen, store)
        if report := runner.run(chosen):
            return report

    def result_of(table: Table) -> TableResult:
        theirs = dict(figures[table.name])
        rows = [
            RowResult(
                *(line.row, len(line.shown_seeds), store.outcomes(line)),
                theirs.pop((line.row.method, line.row.name), None),
            )
            for line in lines
            if line.table is table
        ]
        rows += [RowResult(Row(*key), 0, (), each) for key, each in theirs.items()]
        return TableResult(table, rows, store.benchmark(table.space), _warning(config))

    folder = store.root / "-".join(["tables", *(f"{k}={v}" for k, v in config.departures.items())])
    found = Reproduction({t.name: result_of(t) for t in tables}, folder, config.smoke, chosen)
    hosts.on_writer(lambda: _write(found))
    if runner.failures:
        raise RunsFailed(runner.failures)
    return found


def _warning(config: ReproductionConfig) -> str:
    if config.smoke:
        return "SMOKE TEST at a tiny size, not a result. "
    return f"{describe('Not as in the paper', config.departures)}. " * bool(config.departures)


def _check_names(tables: Sequence[Table]) -> None:
    for table in tables:
        for name in table.columns:
            OneOf(list(COLUMNS)).check(f"a column of {table.name}", name)
        for name in table.figures:
            OneOf(list(FIGURES)).check(f"a figure of {table.name}", name)


def _check(lines: Sequence[Line], store: Store) -> None:
    """Names everything that is missing at once."""
    problems: dict[object, str] = {}
    for line in lines:
        for config in filter(None, [line.search, *map(line.training, line.trained_on)]):
            try:
                if config.data not in problems:
                    store.place(config)
            except UserError as error:
                problems[config.data] = str(error)
        lack = gap(line.table, store.benchmark(line.table.space))
        if lack and not (line.config.smoke or line.config.allow_gaps):
            problems[lack] = f"{lack} Or give --allow-gaps, and fill the cells in later."
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems.values())))


@dataclasses.dataclass
class _Runner:
    store: Store
    where: ClusterConfig
    failures: list[RunOutcome] = dataclasses.field(default_factory=list)

    def run(self, lines: Sequence[Line]) -> ShardReport | None:
        """The searches and then the trainings. A shard does its part of one of the two."""
        searching = [line for line in lines if line.search]
        ended = (self.store.outcome(each, seed).search for each in searching for seed in each.seeds)
        if not all(ended) and (report := self._carry_out([line.search for line in searching])):
            if any(line.trained_on for line in lines):
                note("Once every search has ended, run the shards again for the trainings.")
            return report
        return self._carry_out(
            [
                line.training(data, genotype, seed)
                for line in lines
                for data in line.trained_on
                for seed in line.seeds
                if (genotype := self.store.outcome(line, seed).genotype)
            ]
        )

    def _carry_out(self, configs: list[Any]) -> ShardReport | None:
        placed = [dataclasses.replace(each, out=self.store.place(each)) for each in configs]
        if self.where.shard:
            return run_shard(placed, self.where.shard)
        try:
            if self.where.cluster:
                submit(placed, self.where)
                return None
            for run in run_shard(placed, "0/1").runs:
                if run.outcome == "skipped":
                    note(str(run))
        except RunsFailed as error:
            self.failures += error.failures
        return None


def _write(found: Reproduction) -> None:
    for name, result in found.tables.items():
        write_table(result, found.folder / name)
