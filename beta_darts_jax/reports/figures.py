"""Pictures of one method's runs: how α and β moved on each edge."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.records.folders import RunFolder
from beta_darts_jax.records.results import RunResult
from beta_darts_jax.reports.cell_figure import cell_figure
from beta_darts_jax.reports.cells import primary_groups
from beta_darts_jax.reports.diagnostics import alpha_by_edge, diagnostics, softmax
from beta_darts_jax.reports.drawing import band, line_style, panels, render, styled

_STATISTICS = {"alpha_mean": "mean", "alpha_median": "median", "alpha_std": "standard deviation"}
_FIRED = {"color": "grey", "linestyle": ":", "linewidth": 1}


def draw_run(folder: RunFolder) -> None:
    """Writes `cell.png` and `beta.png` where there is something to draw."""
    run = folder.read()
    with styled():
        if run.genotype:
            write_atomically(folder.path / "cell.png", render(cell_figure(run), "png"))
        write_atomically(folder.path / "beta.png", render(beta_figure([run]), "png"))


def beta_figure(runs: Sequence[RunResult]) -> Figure:
    """One panel for each edge, with a line at the median epoch at which each criterion fired."""
    alphas = [alpha_by_edge(run) for run in runs]
    styles = {name: line_style(i) for i, name in enumerate(primary_groups(runs[0])[0].options)}
    legend = styles | {"criteria 1, 2, 3": _FIRED}
    across = 3 if len(alphas[0]) <= 12 else 7
    figure, grid = panels(list(alphas[0]), legend, 1.5, across, sharey=True)
    fired = [[f.epoch for run in runs if (f := run.criteria.get(c))] for c in runs[0].criteria]
    for axes, edge in zip(grid, alphas[0], strict=True):
        betas = [softmax(alpha[edge]) for alpha in alphas]
        for option, style in enumerate(styles.values()):
            band(axes, runs, [beta[:, option] for beta in betas], **style)
        for epochs in filter(None, fired):
            axes.axvline(np.median(epochs), **_FIRED)
    for axes in grid[::across]:
        axes.set_ylabel("β")
    return figure


def alpha_figure(runs: Sequence[RunResult]) -> Figure:
    """The paper's Fig. 4, with a row of panels for each group. Like edges share a style."""
    curves, groups = [diagnostics(run) for run in runs], primary_groups(runs[0])
    is_alone = len(groups) == 1
    edges = [(g.name, f"{g.name} {row}" if is_alone else row) for g in groups for row in g.rows]
    labels = dict.fromkeys(label for _, label in edges)
    styles = {label: line_style(index) for index, label in enumerate(labels)}
    titles = {
        (group.name, name): f"{statistic} of α" + f", {group.name}" * (not is_alone)
        for group in groups
        for name, statistic in _STATISTICS.items()
    }
    figure, grid = panels(list(titles.values()), styles, 1.7)
    for axes, (shown, name) in zip(grid, titles, strict=True):
        for edge, (group, label) in enumerate(edges):
            if group == shown:
                band(axes, runs, [each[name][:, edge] for each in curves], **styles[label])
    return figure
