"""Several searches side by side, paired by seed."""

import collections
import dataclasses
from pathlib import Path
from typing import Any

from beta_darts_jax.benchmarks.table import COLUMNS, Table
from beta_darts_jax.records.comparisons import Listed, Listing
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.results import RunResult
from beta_darts_jax.reports.differences import Difference
from beta_darts_jax.reports.results import SearchResult, cell_of, column_title
from beta_darts_jax.reports.sheets import Spread

CONTROLS = {
    "random_cell": "a random cell",
    "same_size": "a random cell\nof the same size",
    "all_conv_3x3": "all 3×3",
    "shuffled_labels": "shuffled labels",
}


@dataclasses.dataclass(frozen=True)
class VariantResult:
    """The runs of one method at one setting."""

    label: str
    search: SearchResult
    settings: dict[str, Any]
    baseline: str | None
    """The label of the variant that it is paired with."""
    control: str | None
    """That of its search on shuffled labels."""

    @property
    def found(self) -> list[RunResult]:
        """The runs that ended with a cell."""
        return [run for run in self.search.runs if run.genotype]

    def accuracies(self, column: str) -> dict[int, float | None]:
        """By seed; None for a cell that the benchmark does not hold."""
        entries = self.search.entries
        return {
            run.seed: entries[run.seed].benchmark[column] if run.seed in entries else None
            for run in self.found
        }

    def accuracy(self, column: str) -> Spread | None:
        return Spread.of(list(self.accuracies(column).values()))

    @property
    def cells(self) -> dict[str, list[RunResult]]:
        """The runs that found each cell, the commonest cell first."""
        cells = collections.defaultdict(list)
        for run in self.found:
            cells[str(run.genotype)].append(run)
        return dict(sorted(cells.items(), key=lambda item: -len(item[1])))

    @property
    def collapse_rate(self) -> float | None:
        return sum(map(has_collapsed, self.found)) / len(self.found) if self.found else None


def has_collapsed(run: RunResult) -> bool:
    """Whether most edges of the found cell have no weights."""
    return 2 * parameter_free_edges(run) > len(cell_of(run).operations)


def parameter_free_edges(run: RunResult) -> int:
    return sum(each in run.choices[0].parameter_free for each in cell_of(run).operations)


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Methods × settings × seeds. Printing it gives the command's tables."""

    folder: Path
    metric: str
    variants: dict[str, VariantResult]
    table: Table = dataclasses.field(repr=False)

    @classmethod
    def of(cls, root: Path, listing: Listing) -> "Comparison":
        table = Table.load()

        def read(entry: Listed) -> VariantResult:
            folder = SearchFolder(root / entry.folder)
            begun = folder.runs() if listing.seeds is None else map(folder.run, listing.seeds)
            folders = [run for run in begun if run.has_begun]
            runs = tuple(run.read(entry.projection) for run in folders)
            identity = folders[0].identity() if folders else None
            data, settings = (identity.describe_data(), identity.settings) if identity else ("", {})
            search = SearchResult.of(folder.path, data, runs, table)
            return VariantResult(entry.label, search, settings, entry.baseline, entry.control)

        return cls(root, listing.metric, {e.label: read(e) for e in listing.entries}, table)

    @property
    def metric_name(self) -> str:
        return column_title(self.metric, " ")

    def difference(self, label: str, against: str | None = None) -> Difference | None:
        """A variant's accuracy in `metric` minus that of another, by default its baseline."""
        own = self.variants[label]
        if (against := against or own.baseline) is None:
            return None
        theirs = self.variants[against].accuracies(self.metric)
        return Difference.between(own.accuracies(self.metric), theirs)

    def controls(self, label: str) -> dict[str, Difference | None]:
        """A variant's accuracy minus what each of `CONTROLS` gives."""
        own = self.variants[label]
        ours, by_size = own.accuracies(self.metric), self.table.mean_by_size[self.metric]
        random, all_3x3 = self.random_cell(self.metric), own.search.baselines["all_conv_3x3"]
        sizes = {seed: entry.parameters for seed, entry in own.search.entries.items()}
        theirs = {
            "random_cell": dict.fromkeys(ours, random.mean if random else None),
            "same_size": {seed: by_size.get(sizes.get(seed, 0)) for seed in ours},
            "all_conv_3x3": dict.fromkeys(ours, all_3x3[self.metric]),
        }
        shuffled = self.difference(label, own.control) if own.control else None
        found = {name: Difference.between(ours, values) for name, values in theirs.items()}
        return found | {"shuffled_labels": shuffled}

    def random_cell(self, column: str) -> Spread | None:
        """Over all cells, so with no sampling error."""
        moments = self.table.moments.get(column)
        return Spread(*moments) if moments else None

    def to_json(self) -> dict[str, object]:
        def record(value: Any) -> Any:
            return value and dataclasses.asdict(value)

        variants = [
            {
                "label": label,
                "settings": variant.settings,
                **variant.search.to_json(),
                "accuracy": {column: record(variant.accuracy(column)) for column in COLUMNS},
                "baseline": variant.baseline,
                "difference": record(self.difference(label)),
                "controls": {name: record(each) for name, each in self.controls(label).items()},
                "collapse_rate": variant.collapse_rate,
                "cells": {genotype: len(runs) for genotype, runs in variant.cells.items()},
            }
            for label, variant in self.variants.items()
        ]
        return {"variants": variants, "metric": self.metric, "folder": str(self.folder)}

    def __str__(self) -> str:
        from beta_darts_jax.reports.tables import summary

        return summary(self)
