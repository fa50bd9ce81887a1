"""Pictures of a run: its cell, and how each β moved."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.genotypes.nasbench201 import EDGES, OPERATIONS, Cell
from beta_darts_jax.records.folders import RunFolder
from beta_darts_jax.records.results import RunResult

_NODE_PLACES = np.array([(0, 0), (1, 1), (2, -1), (3, 0)])


def draw_run(folder: RunFolder) -> None:
    """Writes `cell.png` and `beta.png` where there is something to draw."""
    result = folder.read()
    if result.genotype:
        _save(cell_figure(Cell.parse(result.genotype)), folder.path / "cell.png")
    _save(beta_figure(result, folder.manifest()["choices"]), folder.path / "beta.png")


def cell_figure(cell: Cell) -> Figure:
    figure = Figure(figsize=(7, 3.6))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.3, 3.3), ylim=(-1.35, 1.35))
    axes.set_axis_off()
    for (target, source), operation in zip(EDGES, cell.operations, strict=True):
        if operation == "none":
            continue
        colour = f"C{OPERATIONS.index(operation)}"
        tail, head = _NODE_PLACES[source], _NODE_PLACES[target]
        arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 22, "shrinkB": 22, "lw": 1.8}
        axes.annotate("", head, tail, arrowprops=arrow)
        # The two diagonals cross in the middle, so their labels stand nearer their tails.
        place = tail + (head - tail) * (0.3 if target + source == 3 else 0.5)
        box = {"facecolor": "white", "edgecolor": colour, "boxstyle": "round"}
        axes.annotate(operation, place, ha="center", va="center", bbox=box, fontsize=9)
    xs, ys = _NODE_PLACES.T
    axes.scatter(xs, ys, s=1500, facecolor="whitesmoke", edgecolor="black")
    for label, place in zip(("in", "1", "2", "out"), _NODE_PLACES, strict=True):
        axes.annotate(label, place, ha="center", va="center")
    return figure


def beta_figure(result: RunResult, choices: list[dict[str, Any]]) -> Figure:
    """One panel for each row of α, with a dotted line where each criterion fired."""
    panels = [(group, row) for group in choices for row in range(len(group["rows"]))]
    lines = math.ceil(len(panels) / 3)
    figure = Figure(figsize=(11, 0.8 + 2.6 * lines))
    spacing = {"left": 0.07, "right": 0.98, "top": 0.86, "wspace": 0.08, "hspace": 0.25}
    grid = figure.subplots(lines, 3, sharex=True, sharey=True, gridspec_kw=spacing)
    epochs = [epoch.epoch for epoch in result.history]
    for axes, (group, row) in zip(grid.flat, panels, strict=False):
        rows = [epoch.alpha[group["name"]][row] for epoch in result.history]
        alpha = np.reshape(rows, (len(epochs), len(group["options"])))
        beta = np.exp(alpha - np.logaddexp.reduce(alpha, axis=1, keepdims=True))
        curves = axes.plot(epochs, beta, marker="." if len(epochs) < 20 else None)
        for firing in filter(None, result.criteria.values()):
            axes.axvline(firing.epoch, color="grey", linestyle=":", linewidth=1)
        axes.set_title(f"{group['name']} {group['rows'][row]}", fontsize=10, y=1)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    figure.legend(curves, group["options"], loc="upper center", ncols=8, frameon=False)
    figure.supxlabel("epoch (dotted: a stopping criterion fired)", fontsize=10)
    figure.supylabel("β = softmax(α)", x=0.002, fontsize=10)
    return figure


def _save(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    write_atomically(path, picture.getvalue())
