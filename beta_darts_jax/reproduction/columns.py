"""The columns that a table can have, and how each is read from one seed's runs."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from beta_darts_jax.benchmarks.benchmark import COLUMNS as BENCHMARK_COLUMNS
from beta_darts_jax.benchmarks.benchmark import Benchmark
from beta_darts_jax.genotypes.counting import space_size
from beta_darts_jax.records.folders import SeedFolder
from beta_darts_jax.records.results import Firing, RunResult, Status
from beta_darts_jax.reports.accuracies import column_title
from beta_darts_jax.reports.cells import cell_of, parameter_free_count
from beta_darts_jax.reports.diagnostics import last_beta
from beta_darts_jax.reports.trained import TrainedGenotype

SEARCH = "search"
_TRAINED_ON = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "imagenet": "ImageNet"}


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What has ended of one seed of one row."""

    seed: int | None
    genotype: str | None = None
    search: RunResult | None = None
    benchmark: Benchmark | None = None
    trained: Mapping[str, TrainedGenotype] = dataclasses.field(default_factory=dict)
    """By data set."""
    folders: Mapping[str, SeedFolder] = dataclasses.field(default_factory=dict)
    """That of the search, and those of the trainings by data set."""
    is_whole: bool = True
    """Whether all of its runs have ended."""
    counted: Mapping[str, Any] | None = None

    @property
    def found_nothing(self) -> bool:
        return self.search is not None and self.search.status == Status.DIVERGED

    @property
    def has_diverged(self) -> bool:
        trainings = (run for each in self.trained.values() for run in each.runs)
        return self.found_nothing or any(run.status == Status.DIVERGED for run in trainings)


@dataclasses.dataclass(frozen=True)
class Column:
    title: str
    read: Callable[[Outcome], float | None]
    benchmark: str | None = None
    """The benchmark's column that it quotes."""
    trained_on: str | None = None
    is_count: bool = False
    """Whether it is an exact integer, and no mean."""


def _end(criterion: int, run: RunResult) -> Firing:
    """The fourth criterion, and any that never fires, ends with the last epoch."""
    return run.criteria.get(criterion) or Firing(run.epochs, str(run.genotype))


def _accuracy(column: str, criterion: int, outcome: Outcome) -> float | None:
    if not (outcome.benchmark and (run := outcome.search) and run.genotype):
        return None
    return outcome.benchmark.accuracies(cell_of(run, _end(criterion, run).genotype))[column]


def _of_search(read: Callable[[RunResult], float]) -> Callable[[Outcome], float | None]:
    return lambda outcome: read(outcome.search) if outcome.search and outcome.genotype else None


def _of_training(data: str, read: Callable[[Any], float | None]) -> Callable[[Outcome], Any]:
    return lambda outcome: read(outcome.trained[data]) if data in outcome.trained else None


def _criterion_columns(number: int) -> dict[str, Column]:
    epoch = _of_search(lambda run: _end(number, run).epoch)
    accuracy = functools.partial(_accuracy, "cifar10_valid", number)
    return {
        f"epoch_{number}": Column(f"Criterion {number}\nepoch", epoch),
        f"valid_{number}": Column(f"Criterion {number}\nCIFAR-10 valid", accuracy, "cifar10_valid"),
    }


_OF_NETWORKS: dict[str, tuple[str, Callable[[Any], float | None]]] = {
    "parameters": ("parameters (M)", lambda trained: trained.network.parameters / 1e6),
    "madds": ("MAdds (M)", lambda trained: trained.network.madds / 1e6),
    "top1": ("top-1", lambda trained: trained.runs[0].top1),
    "top5": ("top-5", lambda trained: trained.runs[0].top5),
}

COLUMNS: dict[str, Column] = {
    **{
        name: Column(column_title(name), functools.partial(_accuracy, name, 4), name)
        for name in BENCHMARK_COLUMNS
    },
    **{name: each for n in (1, 2, 3, 4) for name, each in _criterion_columns(n).items()},
    **{
        f"{data}_{name}": Column(f"{shown}\n{title}", _of_training(data, read), trained_on=data)
        for data, shown in _TRAINED_ON.items()
        for name, (title, read) in _OF_NETWORKS.items()
    },
    "parameter_free": Column("Parameter-free\noperations", _of_search(parameter_free_count)),
    "total_beta_std": Column(
        "Total std\nof β", _of_search(lambda run: float(last_beta(run).std(1, ddof=1).sum()))
    ),
    "cells": Column(
        "Cells",
        lambda each: space_size("darts", **each.counted or {}).counts["sampled_cells"],
        is_count=True,
    ),
}
