"""Several searches side by side, paired by seed."""

import collections
import dataclasses
import functools
from pathlib import Path
from typing import Any

from beta_darts_jax.benchmarks.benchmark import COLUMNS, Benchmark
from beta_darts_jax.benchmarks.spaces import load_table
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.spaces import Architecture, genotype_class
from beta_darts_jax.records.comparisons import Listed, Listing
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.results import RunResult
from beta_darts_jax.reports.accuracies import column_title
from beta_darts_jax.reports.cells import cell_of, has_alpha, has_collapsed, wiring
from beta_darts_jax.reports.differences import Difference
from beta_darts_jax.reports.results import SearchResult
from beta_darts_jax.reports.sheets import Spread
from beta_darts_jax.reports.sizes import mean_sizes, millions, size_columns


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
    def has_alpha(self) -> bool:
        return any(map(has_alpha, self.search.runs))

    @property
    def cells(self) -> dict[str, list[RunResult]]:
        """The runs that found each cell, the commonest cell first."""
        cells = collections.defaultdict(list)
        for run in self.found:
            cells[wiring(run)].append(run)
        by_count = sorted(cells.values(), key=lambda runs: -len(runs))
        return {str(runs[0].genotype): runs for runs in by_count}

    @property
    def collapse_rate(self) -> float | None:
        return sum(map(has_collapsed, self.found)) / len(self.found) if self.found else None


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Methods × settings × seeds. Printing it gives the command's tables."""

    folder: Path
    metric: str
    variants: dict[str, VariantResult]
    table: Benchmark | None = dataclasses.field(repr=False)
    """None for a space with no benchmark."""
    space: str

    @classmethod
    def of(cls, root: Path, listing: Listing) -> Comparison:
        table = functools.cache(load_table)

        def read(entry: Listed) -> VariantResult:
            folder = SearchFolder(root / entry.folder)
            begun = folder.runs() if listing.seeds is None else map(folder.run, listing.seeds)
            folders = [run for run in begun if run.has_begun]
            runs = tuple(run.read(entry.projection) for run in folders)
            identity = folders[0].identity() if folders else None
            data, settings = (identity.describe_data(), identity.settings) if identity else ("", {})
            search = SearchResult.of(
                folder.path, data, runs, table(runs[0].space) if runs else None
            )
            return VariantResult(entry.label, search, settings, entry.baseline, entry.control)

        variants = {entry.label: read(entry) for entry in listing.entries}
        spaces = {run.space: v.search.folder for v in variants.values() for run in v.search.runs}
        if len(spaces) > 1:
            examples = ", ".join(f"{space} in {folder.name}" for space, folder in spaces.items())
            raise UserError(
                f"{root} holds searches of different spaces ({examples}), which cannot be "
                "compared. Give one search's folder, or keep each space in a folder of its own."
            )
        space = next(iter(spaces), RunResult.space)
        return cls(root, listing.metric, variants, table(space), space)

    @property
    def kind(self) -> type[Architecture]:
        return genotype_class(self.space)

    @property
    def with_alpha(self) -> dict[str, VariantResult]:
        """The variants that have α, and so stopping criteria."""
        return {label: each for label, each in self.variants.items() if each.has_alpha}

    @property
    def caveat(self) -> str | None:
        """What the figures and verdicts are about, if any search was on own data."""
        return next(filter(None, (each.search.caveat for each in self.variants.values())), None)

    @property
    def metric_name(self) -> str:
        return column_title(self.metric, " ")

    def measures(self, cell: Architecture) -> dict[str, float | None]:
        """What is known of a cell without training it: its accuracies, or else its sizes."""
        return self.table.accuracies(cell) if self.table else millions(cell)

    @functools.cached_property
    def has_measures(self) -> bool:
        """False while a benchmark's table says nothing about any run or any baseline."""
        if not self.table or self.table.moments:
            return True
        runs = (run for variant in self.variants.values() for run in variant.search.runs)
        passed = (
            (r, each) for r in runs for each in {r.genotype, *(e.genotype for e in r.history)}
        )
        return any(any(self.measures(cell_of(r, each)).values()) for r, each in passed if each)

    @property
    def headline_title(self) -> str:
        if self.table:
            return column_title(self.metric)
        return next(iter(size_columns(self.kind).values()))

    def headline(self, run: RunResult, genotype: str | None = None) -> float | None:
        """The one of `measures` that stands beside a cell: `metric`, or millions of parameters."""
        measures = self.measures(cell_of(run, genotype))
        return measures[self.metric if self.table else next(iter(measures))]

    def sizes(self, label: str) -> dict[str, Spread | None]:
        """A variant's parameters and MAdds, in millions."""
        means = mean_sizes(self.kind, list(map(cell_of, self.variants[label].found)))
        return dict(zip(size_columns(self.kind), means, strict=True))

    def difference(self, label: str, against: str | None = None) -> Difference | None:
        """A variant's accuracy in `metric` minus that of another, by default its baseline."""
        own = self.variants[label]
        if (against := against or own.baseline) is None:
            return None
        theirs = self.variants[against].accuracies(self.metric)
        return Difference.between(own.accuracies(self.metric), theirs)

    def controls(self, label: str) -> dict[str, Difference | None]:
        """A variant's accuracy minus that of each thing one could do without searching."""
        if not (table := self.table):
            return {}
        own, metric = self.variants[label], self.metric
        ours, by_size = own.accuracies(metric), table.mean_by_size.get(metric, {})
        random, reference = self.random_cell(metric), table.accuracies(table.reference.cell)
        sizes = {seed: entry.parameters for seed, entry in own.search.entries.items()}
        theirs = {
            "random_cell": dict.fromkeys(ours, random.mean if random else None),
            "same_size": {seed: by_size.get(sizes.get(seed)) for seed in ours},
            table.reference.key: dict.fromkeys(ours, reference[metric]),
        }
        shuffled = self.difference(label, own.control) if own.control else None
        found = {name: Difference.between(ours, values) for name, values in theirs.items()}
        return found | {"shuffled_labels": shuffled}

    def random_cell(self, column: str) -> Spread | None:
        """Over all cells, so with no sampling error."""
        moments = self.table.moments.get(column) if self.table else None
        return Spread(*moments) if moments else None

    def to_json(self) -> dict[str, object]:
        def record(value: Any) -> Any:
            return value and dataclasses.asdict(value)

        def sizes(label: str) -> dict[str, object]:
            return {"millions": {name: record(each) for name, each in self.sizes(label).items()}}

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
                **({} if self.table else sizes(label)),
            }
            for label, variant in self.variants.items()
        ]
        metric = self.metric if self.table else None
        context = {"metric": metric, "caveat": self.caveat, "folder": str(self.folder)}
        return {"variants": variants, **context}

    def __str__(self) -> str:
        from beta_darts_jax.reports.tables import summary

        return summary(self)


def control_titles(table: Benchmark) -> list[str]:
    """For `Comparison.controls`, in its order."""
    same_size = "a random cell\nof the same size"
    return ["a random cell", same_size, table.reference.label, "shuffled labels"]
