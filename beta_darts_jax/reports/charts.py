"""Pictures that put all methods of a comparison together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from beta_darts_jax.benchmarks.table import COLUMNS
from beta_darts_jax.reports.cells import cell_of
from beta_darts_jax.reports.comparison import Comparison
from beta_darts_jax.reports.diagnostics import diagnostics
from beta_darts_jax.reports.drawing import WIDTH, band, drawable, line_style, panels
from beta_darts_jax.reports.results import column_title
from beta_darts_jax.reports.sheets import Spread
from beta_darts_jax.reports.sizes import mobile_limits, size_columns

_LEVELS: dict[str, dict[str, Any]] = {
    "optimum": {"color": "black", "linestyle": "-", "linewidth": 0.6},
    "all 3×3": {"color": "black", "linestyle": "--", "linewidth": 0.8},
    "random cell": {"color": "black", "linestyle": ":", "linewidth": 1},
}
_LIMIT = _LEVELS["all 3×3"]
_DIAGNOSTICS = {
    "train_loss": "training loss",
    "valid_accuracy": "accuracy on α's batches",
    "parameter_free": "parameter-free edges",
    "total_beta_std": "total standard deviation of β",
    "beta_norm": "‖β‖, mean over edges",
    "determined": "determined edges",
    "supernet_accuracy": "supernet validation accuracy",
    "hessian_eigenvalue": "dominant Hessian eigenvalue",
}


def accuracy_figure(comparison: Comparison) -> Figure:
    """The benchmark's validation accuracies of each epoch's cell, and below them a close-up."""
    columns, styles, baselines = COLUMNS[::2], _styles(comparison), comparison.table.baselines()
    titles = [column_title(column, " ") for column in columns]
    figure, grid = panels(titles + ["close-up"] * 3, styles | _LEVELS, 2.0)
    _draw_measures(comparison, grid, 2 * columns)
    for axes, column in zip(grid, 2 * columns, strict=True):
        random = comparison.random_cell(column)
        levels = baselines["optimum"][column], baselines["all_conv_3x3"][column]
        for level, style in zip((*levels, random and random.mean), _LEVELS.values(), strict=True):
            axes.axhline(level, **style)
    for axes, column in zip(grid[3:], columns, strict=True):
        median, optimum = (baselines[name][column] or 0 for name in ("median", "optimum"))
        axes.set_ylim(median - (optimum - median) / 4, optimum + (optimum - median) / 20)
    for axes in grid[::3]:
        axes.set_ylabel("benchmark accuracy (%)")
    return figure


def size_figure(comparison: Comparison) -> Figure:
    """The parameters and MAdds of each epoch's genotype."""
    columns, limits = size_columns(comparison.kind), mobile_limits(comparison.kind)
    titles = [title.replace("\n", " ") for title in columns.values()]
    legend = _styles(comparison) | ({"mobile limit": _LIMIT} if limits else {})
    figure, grid = panels(titles, legend, 2.0, len(titles))
    _draw_measures(comparison, grid, list(columns))
    for column, limit in limits.items():
        grid[list(columns).index(column)].axhline(limit, **_LIMIT)
    return figure


def diagnostics_figure(comparison: Comparison) -> Figure:
    styles = _styles(comparison)
    runs = {label: drawable(variant.search.runs) for label, variant in comparison.variants.items()}
    curves = {label: list(map(diagnostics, each)) for label, each in runs.items()}
    every = [each for by_run in curves.values() for each in by_run]
    names = [name for name in _DIAGNOSTICS if any(np.isfinite(c[name]).any() for c in every)]
    figure, grid = panels([_DIAGNOSTICS[name] for name in names], styles, 1.7)
    for axes, name in zip(grid, names, strict=True):
        for label, style in styles.items():
            means = [each[name].reshape(len(each[name]), -1).mean(1) for each in curves[label]]
            band(axes, runs[label], means, joined=True, **style)
    return figure


def criteria_figure(comparison: Comparison) -> Figure:
    """One line for each method, with a mark for each seed and criterion."""
    variants = list(comparison.variants.values())
    figure = Figure(figsize=(WIDTH, 1 + 0.42 * len(variants)), layout="constrained")
    axes = figure.add_subplot(ylim=(len(variants) - 0.5, -0.5), xlabel="epoch")
    for criterion, marker in {1: "o", 2: "s", 3: "^"}.items():
        points = [
            (firing.epoch, line + 0.22 * (criterion - 2))
            for line, variant in enumerate(variants)
            for run in variant.found
            if (firing := run.criteria[criterion])
        ]
        style: dict[str, Any] = line_style(criterion - 1) | {
            "linestyle": "none",
            "marker": marker,
            "alpha": 0.6,
        }
        axes.plot(*np.reshape(points, (-1, 2)).T, label=f"criterion {criterion}", **style)
    axes.set_yticks(range(len(variants)), list(comparison.variants))
    axes.hlines(
        np.arange(1, len(variants)) - 0.5, 0, 1, "0.9", transform=axes.get_yaxis_transform()
    )
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _draw_measures(comparison: Comparison, grid: Sequence[Axes], columns: Sequence[str]) -> None:
    """A curve for each method, and a diamond for the cells of DARTS+PT."""
    for label, style in _styles(comparison).items():
        variant = comparison.variants[label]
        runs = drawable(variant.search.runs)
        final = [comparison.measures(cell_of(run)) for run in variant.found]
        by_run = [[comparison.measures(cell_of(r, e.genotype)) for e in r.history] for r in runs]
        for axes, column in zip(grid, columns, strict=True):
            curves = [np.array([row[column] for row in rows], float) for rows in by_run]
            band(axes, runs, curves, **style)
            if (end := Spread.of([row[column] for row in final])) and runs[0].projection:
                axes.plot(max(run.epochs for run in runs), end.mean, marker="D", **style)


def _styles(comparison: Comparison) -> dict[str, dict[str, Any]]:
    return {label: line_style(index) for index, label in enumerate(comparison.variants)}
