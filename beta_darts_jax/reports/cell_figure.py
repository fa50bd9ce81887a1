"""The picture of a genotype's cells."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from beta_darts_jax.genotypes.graph import Edge, Graph
from beta_darts_jax.records.results import RunResult
from beta_darts_jax.reports.cells import cell_of, primary_groups
from beta_darts_jax.reports.drawing import line_style
from beta_darts_jax.reports.layout import lay_out

Colours = dict[str | None, str]
_TITLE_HEIGHT = 0.35


def cell_figure(run: RunResult) -> Figure:
    """Operations have their colours of the β figure. Edges with `none` are left out."""
    graphs, options = cell_of(run).graphs(), primary_groups(run)[0].options
    colours: Colours = {name: line_style(index)["color"] for index, name in enumerate(options)}
    if graphs[0].places:
        return _placed_figure(graphs[0], colours)
    return _laid_out_figure(graphs, colours | {None: "0.6"})


def _placed_figure(graph: Graph, colours: Colours) -> Figure:
    places = np.array(graph.places)
    low, high = places.min(0) - (0.25, 0.3), places.max(0) + np.array((0.25, 0.3))
    figure = Figure(figsize=(4.4, 2.3))
    axes = _canvas(figure, (0, 0, 1, 1), low, high)
    middles = [tuple(places[edge.source] + places[edge.target]) for edge in graph.edges]
    for source, target, operation in _drawn(graph):
        tail, head, colour = places[source], places[target], colours[operation]
        arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 13, "shrinkB": 13, "lw": 1.4}
        axes.annotate("", head, tail, arrowprops=arrow)
        # The labels of edges that cross in their middles stand nearer their tails.
        share = 0.28 if middles.count(tuple(tail + head)) > 1 else 0.5
        _draw_label(axes, operation, tail + (head - tail) * share, colour)
    _draw_nodes(axes, graph, places)
    return figure


def _laid_out_figure(graphs: tuple[Graph, ...], colours: Colours) -> Figure:
    layouts = [lay_out(graph, _drawn(graph)) for graph in graphs]
    width = max(layout.width for layout in layouts)
    total = top = sum(layout.height + _TITLE_HEIGHT for layout in layouts)
    figure = Figure(figsize=(width, total))
    for graph, layout in zip(graphs, layouts, strict=True):
        top -= (height := layout.height + _TITLE_HEIGHT)
        axes = _canvas(figure, (0, top / total, 1, height / total), (0, 0), (width, height))
        axes.text(0.1, layout.height + 0.08, graph.name, fontsize=10, fontweight="bold")
        for (_, _, operation), route in zip(_drawn(graph), layout.routes, strict=True):
            style: dict[str, Any] = {"color": colours[operation], "lw": 1.4 if operation else 0.8}
            style |= {"arrowstyle": "-|>", "mutation_scale": 8, "shrinkA": 0, "shrinkB": 0}
            axes.add_patch(FancyArrowPatch(path=_curve(route[1:-1]), **style))
            _draw_label(axes, operation, route[-4:-2].mean(0), colours[operation])
        _draw_nodes(axes, graph, layout.nodes)
    return figure


def _drawn(graph: Graph) -> list[Edge]:
    return [edge for edge in graph.edges if edge.operation != "none"]


def _canvas(figure: Figure, box: tuple[float, float, float, float], low: Any, high: Any) -> Axes:
    axes = figure.add_axes(box, xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()
    return axes


def _curve(points: np.ndarray) -> Path:
    """Level at each point but the last, so that arrows into one node fan out."""
    vertices = [points[0]]
    for start, end in itertools.pairwise(points):
        middle = (start[0] + end[0]) / 2
        vertices += [(middle, start[1]), (middle, end[1]), end]
    codes = [Path.MOVETO] + [Path.CURVE4] * (len(vertices) - 4) + [Path.CURVE3] * 2
    del vertices[-2]
    return Path(np.array(vertices), codes)


def _draw_label(axes: Axes, operation: str | None, place: Any, colour: str) -> None:
    if operation:
        box = {"facecolor": "white", "edgecolor": colour, "boxstyle": "round"}
        axes.annotate(operation, place, ha="center", va="center", bbox=box, fontsize=8)


def _draw_nodes(axes: Axes, graph: Graph, places: np.ndarray) -> None:
    xs, ys = places.T
    axes.scatter(xs, ys, s=520, facecolor="whitesmoke", edgecolor="black")
    for label, place in zip(graph.nodes, places, strict=True):
        axes.annotate(label, place, ha="center", va="center")
