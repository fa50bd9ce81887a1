"""Pictures that put all methods of a comparison together."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from beta_darts_jax.benchmarks.benchmark import Benchmark
from beta_darts_jax.reports.accuracies import column_title
from beta_darts_jax.reports.cells import cell_of
from beta_darts_jax.reports.comparison import Comparison
from beta_darts_jax.reports.diagnostics import mean_diagnostics
from beta_darts_jax.reports.drawing import WIDTH, band, drawable, line_style, panels
from beta_darts_jax.reports.sheets import Spread
from beta_darts_jax.reports.sizes import mobile_limits, size_columns

_OPTIMUM: dict[str, Any] = {"color": "black", "linestyle": "-", "linewidth": 0.6}
_LIMIT: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.8}
_RANDOM: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1}
_DIAGNOSTICS = {
    "train_loss": "training loss",
    "valid_accuracy": "accuracy on validation batches",
    "parameter_free": "parameter-free operations",
    "total_beta_std": "total standard deviation of β",
    "beta_norm": "‖β‖, mean over rows",
    "determined": "determined rows",
    "supernet_accuracy": "supernet validation accuracy",
    "hessian_eigenvalue": "dominant Hessian eigenvalue",
}


def overview(comparison: Comparison) -> dict[str, Figure]:
    """Those that have something to show."""
    found = {}
    if not comparison.table:
        found["size"] = size_figure(comparison)
    elif comparison.has_measures:
        found["accuracy"] = accuracy_figure(comparison, comparison.table)
    found["diagnostics"] = diagnostics_figure(comparison)
    return found | ({"criteria": criteria_figure(comparison)} if comparison.with_alpha else {})


def accuracy_figure(comparison: Comparison, table: Benchmark) -> Figure:
    """The benchmark's accuracy or error for each epoch's cell (Ye et al., 2023, Fig. 5).

    Where the median is known, a close-up follows below.
    """

    def shown(accuracy: Any) -> Any:
        return 100 - accuracy if table.plots == "error" else accuracy

    columns, baselines = table.followed, table.baselines()
    random = {column: mean for column, (mean, _) in table.moments.items()}
    levels: dict[str, tuple[Any, dict[str, Any]]] = {
        "optimum": (baselines["optimum"], _OPTIMUM),
        table.reference.label: (baselines[table.reference.key], _LIMIT),
        "random cell": (random, _RANDOM),
    }
    levels = {name: each for name, each in levels.items() if all(map(each[0].get, columns))}
    legend = _styles(comparison) | {name: style for name, (_, style) in levels.items()}
    close_ups = columns if "optimum" in levels else ()
    titles = [column_title(column, " ") for column in columns] + ["close-up"] * len(close_ups)
    figure, grid = panels(titles, legend, 2.0, len(columns), sharex=True)
    _draw_measures(comparison, grid, columns + close_ups, shown)
    for axes, column in zip(grid, columns + close_ups, strict=True):
        for values, style in levels.values():
            axes.axhline(shown(values[column]), **style)
    for axes, column in zip(grid[len(columns) :], close_ups, strict=True):
        median, optimum = (baselines[name][column] or 0 for name in ("median", "optimum"))
        ends = median - (optimum - median) / 4, optimum + (optimum - median) / 20
        axes.set_ylim(sorted(map(shown, ends)))
    for axes in grid[:: len(columns)]:
        axes.set_ylabel(f"benchmark {table.plots} (%)")
    return figure


def size_figure(comparison: Comparison) -> Figure:
    """The parameters and MAdds of each epoch's genotype."""
    columns, limits = size_columns(comparison.kind), mobile_limits(comparison.kind)
    titles = [title.replace("\n", " ") for title in columns.values()]
    legend = _styles(comparison) | ({"mobile limit": _LIMIT} if limits else {})
    figure, grid = panels(titles, legend, 1.7, 2)
    _draw_measures(comparison, grid, list(columns))
    for column, limit in limits.items():
        grid[list(columns).index(column)].axhline(limit, **_LIMIT)
    return figure


def diagnostics_figure(comparison: Comparison) -> Figure:
    styles = _styles(comparison)
    runs = {label: drawable(variant.search.runs) for label, variant in comparison.variants.items()}
    curves = {label: list(map(mean_diagnostics, each)) for label, each in runs.items()}
    every = [each for by_run in curves.values() for each in by_run]
    names = [
        name for name in _DIAGNOSTICS if any(np.isfinite(c.get(name, ())).any() for c in every)
    ]
    figure, grid = panels([_DIAGNOSTICS[name] for name in names], styles, 1.7)
    for axes, name in zip(grid, names, strict=True):
        for label, style in styles.items():
            means = [each[name] for each in curves[label] if name in each]
            band(axes, runs[label], means, joined=True, **style)
    return figure


def criteria_figure(comparison: Comparison) -> Figure:
    """One line for each method, with a mark for each seed and criterion."""
    variants = list(comparison.with_alpha.values())
    figure = Figure(figsize=(WIDTH, 1 + 0.42 * len(variants)), layout="constrained")
    axes = figure.add_subplot(ylim=(len(variants) - 0.5, -0.5), xlabel="epoch")
    for criterion, marker in {1: "o", 2: "s", 3: "^"}.items():
        points = [
            (firing.epoch, line + 0.22 * (criterion - 2))
            for line, variant in enumerate(variants)
            for run in variant.found
            if (firing := run.criteria.get(criterion))
        ]
        style: dict[str, Any] = line_style(criterion - 1) | {
            "linestyle": "none",
            "marker": marker,
            "alpha": 0.6,
        }
        axes.plot(*np.reshape(points, (-1, 2)).T, label=f"criterion {criterion}", **style)
    axes.set_yticks(range(len(variants)), list(comparison.with_alpha))
    axes.hlines(
        np.arange(1, len(variants)) - 0.5, 0, 1, "0.9", transform=axes.get_yaxis_transform()
    )
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _draw_measures(
    comparison: Comparison,
    grid: Sequence[Axes],
    columns: Sequence[str],
    shown: Callable[[Any], Any] = np.asarray,
) -> None:
    """A curve for each method, and a diamond for the cells of DARTS+PT."""
    for label, style in _styles(comparison).items():
        variant = comparison.variants[label]
        runs = drawable(variant.search.runs)
        final = [comparison.measures(cell_of(run)) for run in variant.found]
        by_run = [[comparison.measures(cell_of(r, e.genotype)) for e in r.history] for r in runs]
        for axes, column in zip(grid, columns, strict=True):
            curves = [shown(np.array([row[column] for row in rows], float)) for rows in by_run]
            band(axes, runs, curves, **style)
            if (end := Spread.of([row[column] for row in final])) and runs[0].projection:
                axes.plot(max(run.epochs for run in runs), shown(end.mean), marker="D", **style)
            # The epochs of a gap at either end belong on the axis too.
            axes.update_datalim([(1, 0), (max(map(len, curves), default=1), 0)], updatey=False)


def _styles(comparison: Comparison) -> dict[str, dict[str, Any]]:
    return {label: line_style(index) for index, label in enumerate(comparison.variants)}
