"""What the table of every benchmark offers."""

import abc
import bisect
import collections
import contextlib
import dataclasses
import functools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from beta_darts_jax.formats.damage import explained
from beta_darts_jax.genotypes.spaces import Architecture

DATA_SETS = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "imagenet16": "ImageNet16-120"}
COLUMNS = tuple(f"{name}_{split}" for name in DATA_SETS for split in ("valid", "test"))

Accuracies = dict[str, float | None]
"""Top-1 in percent for each of `COLUMNS`; None where it is unknown."""


class Reference(NamedTuple):
    """A cell that one might pick without searching."""

    key: str
    label: str
    cell: Architecture


@dataclasses.dataclass(frozen=True)
class Entry:
    """What a benchmark says about one cell. A fact that it lacks is None."""

    genotype: str
    in_benchmark: bool
    benchmark: Accuracies
    rank: dict[str, int | None]
    """1 plus the number of better cells; None unless the column is known for every cell."""
    parameters: int | None = None
    index: int | None = None
    latency_s: float | None = None
    hash: str | None = None
    training_s: float | None = None


class Benchmark(abc.ABC):
    """A benchmark as far as it has been imported, seen from one space.

    Ranks and other statistics are over all of that space's cells, or else are not given.
    """

    name: ClassVar[str]
    epochs: ClassVar[int]
    measured: ClassVar[tuple[str, ...]]
    """Those of `COLUMNS` that the benchmark measured."""
    followed: ClassVar[tuple[str, ...]]
    """Those that are plotted against a search's epochs."""
    plots: ClassVar[str]
    """Whether papers plot them as "accuracy" or as "error"."""
    reference: ClassVar[Reference]
    cell_count: int
    scope: str
    """Whose cells those are."""

    @classmethod
    @abc.abstractmethod
    def load(cls, space: str) -> Self: ...

    @classmethod
    def cell_named(cls, text: str) -> Architecture | None:
        """The cell of a name that only the table can resolve."""
        return None

    @abc.abstractmethod
    def accuracies(self, cell: Architecture) -> Accuracies:
        """All unknown for a cell that it does not hold."""

    @abc.abstractmethod
    def describe(self, entry: Entry) -> str:
        """The cell's facts in a line."""

    @property
    @abc.abstractmethod
    def hint(self) -> str | None:
        """What an import would add."""

    @abc.abstractmethod
    def _facts(self, cell: Architecture) -> dict[str, Any]:
        """The optional fields of its `Entry`."""

    @abc.abstractmethod
    def _all(self, column: str) -> Sequence[float]:
        """A column, or "parameters", for every cell in a fixed order; nothing if any is unknown."""

    def entry(self, cell: Architecture) -> Entry:
        accuracies, rank = self.accuracies(cell), dict[str, int | None].fromkeys(COLUMNS)
        for column, values in self._ascending.items():
            if (own := accuracies[column]) is not None:
                rank[column] = 1 + len(values) - bisect.bisect_right(values, own)
        is_held = any(value is not None for value in accuracies.values())
        return dataclasses.replace(Entry(str(cell), is_held, accuracies, rank), **self._facts(cell))

    def baselines(self) -> dict[str, Accuracies]:
        """What a result should be read against; the first two are taken in each column alone."""
        unknown, complete = dict.fromkeys(COLUMNS), self._ascending.items()
        return {
            "optimum": unknown | {column: values[-1] for column, values in complete},
            "median": unknown | {column: _median(values) for column, values in complete},
            self.reference.key: self.accuracies(self.reference.cell),
        }

    @functools.cached_property
    def moments(self) -> dict[str, tuple[float, float]]:
        """The mean and the standard deviation over all cells, for each complete column."""
        return {
            column: (statistics.fmean(values), statistics.pstdev(values))
            for column, values in self._ascending.items()
        }

    @functools.cached_property
    def mean_by_size(self) -> dict[str, dict[float | None, float]]:
        """For each complete column, the mean over the cells with each number of parameters."""
        positions = collections.defaultdict(list)
        for position, size in enumerate(self._all("parameters")):
            positions[size].append(position)
        return {
            column: {
                size: statistics.fmean(values[each] for each in members)
                for size, members in positions.items()
            }
            for column in self.measured
            if (values := self._all(column))
        }

    @functools.cached_property
    def _ascending(self) -> dict[str, list[float]]:
        return {column: sorted(values) for column in self.measured if (values := self._all(column))}


def _median(ascending: Sequence[float]) -> float:
    return (ascending[(len(ascending) - 1) // 2] + ascending[len(ascending) // 2]) / 2


def reading_table(path: Path) -> contextlib.AbstractContextManager[None]:
    return explained(f"{path} is damaged", "delete it and run import-benchmark again")
