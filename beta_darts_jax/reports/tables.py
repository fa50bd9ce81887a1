"""The tables of a comparison."""

import collections
import dataclasses
import shlex
import textwrap
from collections.abc import Iterator
from typing import Any

from beta_darts_jax.benchmarks.benchmark import Benchmark
from beta_darts_jax.config.search import OFF
from beta_darts_jax.genotypes.sizes import MOBILE_LIMIT
from beta_darts_jax.records.results import RunResult, Status
from beta_darts_jax.reports.accuracies import (
    accuracy_title,
    baseline_note,
    baseline_rows,
    column_title,
    not_about_own,
)
from beta_darts_jax.reports.cells import (
    cell_of,
    has_collapsed,
    has_own_operation,
    parameter_free_count,
)
from beta_darts_jax.reports.comparison import Comparison, VariantResult, control_titles
from beta_darts_jax.reports.differences import MIN_SEEDS
from beta_darts_jax.reports.results import training_hint
from beta_darts_jax.reports.sheets import Sheet, Spread
from beta_darts_jax.reports.sizes import (
    SIZE_TITLE,
    describe_scales,
    mean_sizes,
    networks,
    size_columns,
)

_CRITERIA = (1, 2, 3)


def tables(comparison: Comparison) -> dict[str, Sheet]:
    makers = *[criteria] * bool(comparison.with_alpha), runs, settings
    others = {make.__name__: make(comparison) for make in makers}
    return _labelled(comparison, _main_tables(comparison) | others)


def summary(comparison: Comparison) -> str:
    """The main tables as text."""
    sheets = _labelled(comparison, _main_tables(comparison)).values()
    folder = shlex.quote(str(comparison.folder))
    return "\n\n".join(
        [
            # A command must stay on one line.
            *(
                remark if "`" in remark else textwrap.fill(remark, 100)
                for remark in remarks(comparison)
            ),
            *(sheet.text() for sheet in sheets if sheet.rows),
            f"`beta-darts report {folder}` adds the figures, and writes the tables for a paper.",
        ]
    )


def _labelled(comparison: Comparison, sheets: dict[str, Sheet]) -> dict[str, Sheet]:
    if not comparison.caveat:
        return sheets
    measured = (name for name in sheets if name not in ("outcomes", "settings"))
    about = comparison.kind, comparison.table
    return sheets | {name: not_about_own(sheets[name], *about) for name in measured}


def _main_tables(comparison: Comparison) -> dict[str, Sheet]:
    last = {"outcomes": outcomes(comparison), "cells": cells(comparison)}
    if not (table := comparison.table):
        return {"sizes": sizes(comparison)} | last
    if not comparison.has_measures:
        return last
    first = {"accuracy": accuracy(comparison, table), "differences": differences(comparison)}
    return first | {"controls": controls(comparison, table)} | last


def remarks(comparison: Comparison) -> list[str]:
    """What a reader must know before the tables."""
    variants, by_runs = comparison.variants.values(), collections.defaultdict(list)
    data = dict.fromkeys(variant.search.data for variant in variants if variant.search.runs)
    found = [f"Searched on {each}." for each in data]
    for variant in variants:
        search = variant.search
        by_runs[search.folder, str([run.projection for run in search.runs])].append(variant.label)
        found += (f"{variant.label}: {each}" for each in _cell_remarks(comparison, variant))
    searches = [variant.search for variant in variants if variant.found]
    table, caveat = comparison.table, comparison.caveat
    if caveat:
        found += caveat.splitlines()
    elif not table:
        found += [training_hint(search.folder, comparison.space) for search in searches[:1]]
    if table and table.hint and comparison.metric not in table.moments:
        found += table.hint.splitlines()
    same = (labels for labels in by_runs.values() if len(labels) > 1)
    return found + [f"These are the same runs: {'; '.join(labels)}." for labels in same]


def _cell_remarks(comparison: Comparison, variant: VariantResult) -> Iterator[str]:
    found, kind = list(map(cell_of, variant.found)), comparison.kind
    if own := sum(map(has_own_operation, found)):
        lack = (
            "have no benchmark row, so there is no mean accuracy"
            if comparison.table
            else "are not counted, so there is no mean size"
        )
        yield f"{own} of {len(found)} cells use an operation of your own and {lack}."
    if comparison.table and (absent := len(found) - own - len(variant.search.entries)):
        yield f"{absent} of {len(found)} cells are not in the table, so there is no mean accuracy."
    for name in kind.scales:
        if over := sum(networks(cell)[name].over_mobile_limit for cell in found):
            limit = f"{MOBILE_LIMIT / 1e6:.0f}M MAdds"
            yield f"{over} of {len(found)} {name} networks are over the mobile limit of {limit}."


def sizes(comparison: Comparison) -> Sheet:
    kind = comparison.kind
    rows = [
        [label, len(each.found), *comparison.sizes(label).values(), each.search.folder.name]
        for label, each in comparison.variants.items()
    ]
    references = [
        [name, None, *mean_sizes(kind, [cell]), ""] for name, cell in kind.published().items()
    ]
    note = (
        "Mean ± sample standard deviation over the seeds that found a cell, above published cells. "
    )
    header = ["Method", "Seeds", *size_columns(kind).values(), "Folder"]
    return Sheet(SIZE_TITLE, header, rows, note + describe_scales(kind), references)


def accuracy(comparison: Comparison, table: Benchmark) -> Sheet:
    variants = comparison.variants.values()
    columns = [
        column
        for column in table.measured
        if column in (*table.followed, *table.moments) or any(v.accuracy(column) for v in variants)
    ]
    rows = [[each.label, len(each.found), *map(each.accuracy, columns)] for each in variants]
    references: list[list[Any]] = [
        [label, None, *(Spread.of([value]) for value in values)]
        for label, *values in baseline_rows(table, columns)
    ]
    note = "Mean ± sample standard deviation over the seeds that found a cell"
    if table.moments:
        references.insert(0, ["random cell", None, *map(comparison.random_cell, columns)])
        note += ", or over all cells"
    header = ["Method", "Seeds", *map(column_title, columns)]
    note = f"{note}. {baseline_note(table)}".strip()
    return Sheet(accuracy_title(table), header, rows, note, references)


def differences(comparison: Comparison) -> Sheet:
    def row(variant: VariantResult) -> list[Any]:
        found = comparison.difference(variant.label)
        figures = dataclasses.astuple(found) if found else [*[None] * 4, "nothing to pair"]
        return [variant.label, variant.baseline, *figures]

    return Sheet(
        f"Differences in {comparison.metric_name} accuracy, paired by seed",
        ["Method", "Minus", "Pairs", "Mean", "95% low", "95% high", "Verdict"],
        [row(variant) for variant in comparison.variants.values() if variant.baseline],
        f"Better or worse needs {MIN_SEEDS} or more seeds and a Student interval that excludes 0. "
        "Intervals are not widened for the number of comparisons.",
    )


def controls(comparison: Comparison, table: Benchmark) -> Sheet:
    shuffled = {variant.control for variant in comparison.variants.values()}
    searches = (label for label in comparison.variants if label not in shuffled)
    return Sheet(
        f"Did the search help? {comparison.metric_name} accuracy minus that of each control",
        ["Method", *control_titles(table)],
        [[label, *comparison.controls(label).values()] for label in searches],
        f"Random cells are the exact mean over all of {table.scope}, or over those with as many "
        "parameters. Mean and 95% interval, which equal differences lack; a star means better or "
        "worse.",
    )


def outcomes(comparison: Comparison) -> Sheet:
    def row(variant: VariantResult) -> list[Any]:
        found, rate = variant.found, variant.collapse_rate
        statuses = [run.status for run in variant.search.runs]
        return [
            *(variant.label, len(found), *map(statuses.count, (Status.DIVERGED, Status.RUNNING))),
            *(sum(map(has_collapsed, found)), None if rate is None else round(100 * rate)),
            Spread.of(list(map(parameter_free_count, found))),
            len(variant.cells),
        ]

    header = ["Method", "Found\na cell", "Diverged", "Unfinished", "Collapsed"]
    header += ["Collapse\nrate (%)", "Parameter-free\noperations", "Distinct\ncells"]
    main_cell = comparison.kind.main_cell
    note = f"A {main_cell} has collapsed if more than half of its operations have no weights."
    return Sheet("How the runs ended", header, list(map(row, comparison.variants.values())), note)


def cells(comparison: Comparison) -> Sheet:
    rows = [
        [label, len(runs), comparison.headline(runs[0]), genotype]
        for label, variant in comparison.variants.items()
        for genotype, runs in variant.cells.items()
    ]
    header = ["Method", "Times", comparison.headline_title, "Cell"]
    return Sheet("The cells that were found", header, rows)


def criteria(comparison: Comparison) -> Sheet:
    def at(criterion: int, found: list[RunResult]) -> list[Any]:
        fired = [(run, firing) for run in found if (firing := run.criteria.get(criterion))]
        values = [comparison.headline(run, firing.genotype) for run, firing in fired]
        return [len(fired), Spread.of([firing.epoch for _, firing in fired]), Spread.of(values)]

    measure = "accuracy" if comparison.table else "size"
    parts, meaning = ("runs", "epoch", measure), comparison.headline_title.replace("\n", " ")
    return Sheet(
        "Where each stopping criterion fired",
        ["Method", *(f"Criterion {c}\n{part}" for c in _CRITERIA for part in parts)],
        [
            [label, *(figure for c in _CRITERIA for figure in at(c, variant.found))]
            for label, variant in comparison.with_alpha.items()
        ],
        "Criteria 1, 2 and 3 fire when the spread of α has stopped growing on one, half and all "
        f"of its rows. The {measure} is {meaning}, for the cell at that epoch.",
    )


def runs(comparison: Comparison) -> Sheet:
    has_benchmark, rows = bool(comparison.table), []
    shown = _CRITERIA if comparison.with_alpha else ()
    for label, variant in comparison.variants.items():
        for run in variant.search.runs:
            entry = variant.search.entries.get(run.seed)
            fired = (firing and firing.epoch for firing in map(run.criteria.get, shown))
            figures: list[Any] = [comparison.headline(run) if run.genotype else None]
            figures += [entry and entry.parameters] * has_benchmark
            start = label, str(run.seed), str(run.status), run.epochs
            rows.append([*start, *fired, *figures, run.genotype])
    header = ["Method", "Seed", "Status", "Epochs", *(f"Criterion\n{each}" for each in shown)]
    header += [comparison.headline_title, *["Parameters"] * has_benchmark, "Cell"]
    return Sheet("Every run", header, rows)


def settings(comparison: Comparison) -> Sheet:
    """What all share, then what each adds."""
    own = {label: each.settings for label, each in comparison.variants.items() if each.settings}
    names = dict.fromkeys(name for each in own.values() for name in each)
    values = {name: {str((OFF | each).get(name)) for each in own.values()} for name in names}

    def listed(settings: dict[str, Any], shared: bool) -> str:
        chosen = (name for name in settings if (len(values[name]) == 1) == shared)
        return ", ".join(f"{name}={settings[name]}" for name in chosen)

    rows = [
        [label, comparison.variants[label].search.folder.name, listed(each, shared=False)]
        for label, each in own.items()
    ]
    note = f"All have {listed(next(iter(own.values()), {}), shared=True)}."
    return Sheet("Settings", ["Method", "Folder", "Its own settings"], rows, note)
