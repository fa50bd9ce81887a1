"""Pictures of one method's runs: a cell, and how α and β moved on each edge."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.genotypes.nasbench201 import EDGES
from beta_darts_jax.records.folders import RunFolder
from beta_darts_jax.records.results import RunResult
from beta_darts_jax.reports.diagnostics import alpha_by_edge, diagnostics, softmax
from beta_darts_jax.reports.drawing import band, line_style, panels, render, styled
from beta_darts_jax.reports.results import cell_of

_NODE_PLACES = np.array([(0, 0), (1, 1), (2, -1), (3, 0)])
_FIRED = {"color": "grey", "linestyle": ":", "linewidth": 1}


def draw_run(folder: RunFolder) -> None:
    """Writes `cell.png` and `beta.png` where there is something to draw."""
    run = folder.read()
    with styled():
        if run.genotype:
            write_atomically(folder.path / "cell.png", render(cell_figure(run), "png"))
        write_atomically(folder.path / "beta.png", render(beta_figure([run]), "png"))


def cell_figure(run: RunResult) -> Figure:
    figure = Figure(figsize=(4.4, 2.3))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.25, 3.25), ylim=(-1.3, 1.3))
    axes.set_axis_off()
    for (target, source), operation in zip(EDGES, cell_of(run).operations, strict=True):
        if operation == "none":
            continue
        colour = line_style(run.choices[0].options.index(operation))["color"]
        tail, head = _NODE_PLACES[source], _NODE_PLACES[target]
        arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 13, "shrinkB": 13, "lw": 1.4}
        axes.annotate("", head, tail, arrowprops=arrow)
        # The two diagonals cross in the middle, so their labels stand nearer their tails.
        place = tail + (head - tail) * (0.28 if target + source == 3 else 0.5)
        box = {"facecolor": "white", "edgecolor": colour, "boxstyle": "round"}
        axes.annotate(operation, place, ha="center", va="center", bbox=box, fontsize=8)
    xs, ys = _NODE_PLACES.T
    axes.scatter(xs, ys, s=520, facecolor="whitesmoke", edgecolor="black")
    for label, place in zip(("in", "1", "2", "out"), _NODE_PLACES, strict=True):
        axes.annotate(label, place, ha="center", va="center")
    return figure


def beta_figure(runs: Sequence[RunResult]) -> Figure:
    """One panel for each edge, with a line at the median epoch at which each criterion fired."""
    alphas = [alpha_by_edge(run) for run in runs]
    styles = {name: line_style(i) for i, name in enumerate(runs[0].choices[0].options)}
    legend = styles | {"criteria 1, 2, 3": _FIRED}
    figure, grid = panels(list(alphas[0]), legend, 1.5, sharey=True)
    fired = [[f.epoch for run in runs if (f := run.criteria.get(c))] for c in runs[0].criteria]
    for axes, edge in zip(grid, alphas[0], strict=True):
        betas = [softmax(alpha[edge]) for alpha in alphas]
        for option, style in enumerate(styles.values()):
            band(axes, runs, [beta[:, option] for beta in betas], **style)
        for epochs in filter(None, fired):
            axes.axvline(np.median(epochs), **_FIRED)
    for axes in grid[::3]:
        axes.set_ylabel("β")
    return figure


def alpha_figure(runs: Sequence[RunResult]) -> Figure:
    """The paper's Fig. 4."""
    curves = [diagnostics(run) for run in runs]
    styles = {edge: line_style(i) for i, edge in enumerate(alpha_by_edge(runs[0]))}
    titles = {"alpha_mean": "mean", "alpha_median": "median", "alpha_std": "standard deviation"}
    figure, grid = panels([f"{title} of α" for title in titles.values()], styles, 1.7)
    for axes, name in zip(grid, titles, strict=True):
        for edge, style in enumerate(styles.values()):
            band(axes, runs, [each[name][:, edge] for each in curves], **style)
    return figure
