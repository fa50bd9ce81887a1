"""Pictures of one method's runs: how α and β moved in each row."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.records.folders import RunFolder
from beta_darts_jax.records.results import RunResult
from beta_darts_jax.reports.cell_figure import cell_figure
from beta_darts_jax.reports.cells import has_alpha, operations, primary_groups
from beta_darts_jax.reports.curriculum import has_stages, stages_figure
from beta_darts_jax.reports.diagnostics import alpha_by_row, diagnostics, softmax
from beta_darts_jax.reports.drawing import band, dashed_style, line_style, panels, render, styled

_STATISTICS = {"alpha_mean": "mean", "alpha_median": "median", "alpha_std": "standard deviation"}
_FIRED = {"color": "grey", "linestyle": ":", "linewidth": 1}


def draw_run(folder: RunFolder) -> None:
    """Writes `cell.png`, and then `beta.png` or `stages.png`, where there is something to draw."""
    run = folder.read()
    with styled():
        if run.genotype:
            write_atomically(folder.path / "cell.png", render(cell_figure(run), "png"))
        name, draw = ("beta", beta_figure) if has_alpha(run) else ("stages", stages_figure)
        write_atomically(folder.path / f"{name}.png", render(draw([run]), "png"))


def course_figures(runs: Sequence[RunResult]) -> dict[str, Figure]:
    """How the seeds of one search came to their cells."""
    if any(map(has_stages, runs)):
        return {"stages": stages_figure(runs)}
    return {"beta": beta_figure(runs), "alpha": alpha_figure(runs)} if runs else {}


def beta_figure(runs: Sequence[RunResult]) -> Figure:
    """One panel for each row of α, with a line at the median epoch that each criterion fired."""
    alphas, groups = [alpha_by_row(run) for run in runs], primary_groups(runs[0])
    styles = {name: line_style(index) for index, name in enumerate(operations(runs[0]))}
    for group in (group for group in groups if group.chooses_inputs):
        styles |= {name: dashed_style(index) for index, name in enumerate(_option_names(group))}
    titles = [_row_name(group, row) for group, row in alphas[0]]
    across = 3 if len(titles) <= 6 else 4 if len(titles) <= 12 else 7
    figure, grid = panels(titles, styles | {"criteria 1, 2, 3": _FIRED}, 1.5, across, sharey=True)
    fired = [[f.epoch for run in runs if (f := run.criteria.get(c))] for c in runs[0].criteria]
    for axes, (group, row) in zip(grid, alphas[0], strict=True):
        betas = [softmax(alpha[group, row]) for alpha in alphas]
        for option, name in enumerate(_option_names(group)):
            band(axes, runs, [beta[:, option] for beta in betas], **styles[name])
        for epochs in filter(None, fired):
            axes.axvline(np.median(epochs), **_FIRED)
    for axes in grid[::across]:
        axes.set_ylabel("β")
    return figure


def alpha_figure(runs: Sequence[RunResult]) -> Figure:
    """The paper's Fig. 4, with a row of panels for each group and one for all choices of inputs.

    Rows of one name share a style.
    """
    curves, groups = [diagnostics(run) for run in runs], primary_groups(runs[0])
    is_alone = len(groups) == 1
    rows = [
        ("inputs" if g.chooses_inputs else g.name, _row_name(g, row) if is_alone else row)
        for g in groups
        for row in g.rows
    ]
    labels = dict.fromkeys(label for _, label in rows)
    styles = {label: line_style(index) for index, label in enumerate(labels)}
    titles = {
        (part, name): f"{statistic} of α" + f", {part}" * (not is_alone)
        for part, _ in rows
        for name, statistic in _STATISTICS.items()
    }
    figure, grid = panels(list(titles.values()), styles, 1.7)
    for axes, (shown, name) in zip(grid, titles, strict=True):
        for index, (part, label) in enumerate(rows):
            if part == shown:
                band(axes, runs, [each[name][:, index] for each in curves], **styles[label])
    return figure


def _row_name(group: ChoiceGroup, row: str) -> str:
    return f"inputs of {row}" if group.chooses_inputs else f"{group.name} {row}"


def _option_names(group: ChoiceGroup) -> list[str]:
    return [f"node {option}" if group.chooses_inputs else option for option in group.options]
