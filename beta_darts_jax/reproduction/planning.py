"""What a script's runs would take on this machine."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from beta_darts_jax.reports.sheets import Duration, Sheet
from beta_darts_jax.reproduction.columns import SEARCH
from beta_darts_jax.reproduction.lines import Line
from beta_darts_jax.reproduction.results import run_title
from beta_darts_jax.reproduction.store import Store
from beta_darts_jax.runs.foreseen import Foreseen

_HEADER = "Method", "Row", "Run", "Data", "Seeds", "To run", "Steps", "Time of one", "Memory (GiB)"
_METHOD = (
    "Times are scaled from a few steps that were timed here. They are for whole runs, one at a "
    "time, without start-up or the decoding of ImageNet; a published genotype stands in for a "
    "found one. Memory is that of the step, the run's state and the images. Shared runs count "
    "once, and the total leaves out the epochs that checkpoints hold."
)


@dataclasses.dataclass(frozen=True)
class PlannedRuns:
    """The seeds of one row's search, or of one of its trainings."""

    method: str
    row: str
    run: str
    data: str
    seeds: int
    to_run: int
    left: float
    """Those, each counted by the share of its epochs that no checkpoint holds."""
    steps: int
    seconds: float | None
    """Of one seed. None if a step does not fit in memory."""
    memory_bytes: int


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Printing it gives the table of `--plan`."""

    runs: Sequence[PlannedRuns]
    warning: str = ""

    @classmethod
    def of(cls, lines: Sequence[Line], store: Store, warning: str) -> Estimate:
        from beta_darts_jax.runs.costs import cost_of

        runs, counted = [], set[object]()
        for line in lines:
            configs: dict[str, Any] = {SEARCH: line.search} if line.search else {}
            configs |= {data: line.training(data) for data in line.trained_on}
            origin = line.search and Foreseen.of(line.search).key
            for name, config in configs.items():
                key = origin, Foreseen.of(config).key
                left = {
                    (*key, seed): share
                    for seed, share in _shares_left(line, name, store)
                    if (*key, seed) not in counted
                }
                label = line.row.method, line.row.name, run_title(name), config.data
                counts = len(line.seeds), len(left), sum(left.values())
                runs.append(PlannedRuns(*label, *counts, **cost_of(config)._asdict()))
                counted.update(left)
        return cls(runs, warning)

    @property
    def seconds(self) -> float:
        """Of all that is still to run and fits in memory."""
        return sum(each.left * (each.seconds or 0) for each in self.runs)

    def to_json(self) -> dict[str, Any]:
        return {"runs": list(map(vars, self.runs)), "seconds": self.seconds}

    def __str__(self) -> str:
        if not self.runs:
            return f"{self.warning}This script has no search and no training to run."
        rows = [
            [
                *(each.method, each.row, each.run, each.data, each.seeds, each.to_run, each.steps),
                None if each.seconds is None else Duration(each.seconds),
                each.memory_bytes / 2**30,
            ]
            for each in self.runs
        ]
        total = (
            f"Still to run: {sum(each.to_run for each in self.runs)}, in {Duration(self.seconds)}"
        )
        if too_large := sum(each.to_run for each in self.runs if each.seconds is None):
            total += f", but for {too_large} that fit in memory only with --micro-batch-size"
        sheet = Sheet(f"{self.warning}The runs", list(_HEADER), rows, _METHOD)
        return f"{sheet.text()}\n\n{total}."


def _shares_left(line: Line, name: str, store: Store) -> Iterator[tuple[int, float]]:
    """For each seed whose search, or whose training on the data `name`, has not ended."""
    for seed in line.seeds:
        outcome = store.outcome(line, seed)
        if name in outcome.folders or outcome.found_nothing:
            continue
        if line.search and name == SEARCH:
            yield seed, store.share_left(line.search, seed)
        elif outcome.genotype:
            yield seed, store.share_left(line.training(name, outcome.genotype, seed), seed)
        else:
            yield seed, 1.0
