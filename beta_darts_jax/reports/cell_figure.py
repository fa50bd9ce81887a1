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
from beta_darts_jax.reports.cells import cell_of, operations
from beta_darts_jax.reports.drawing import line_style
from beta_darts_jax.reports.layout import label_width, lay_out

Colours = dict[str | None, str]
_TITLE_HEIGHT = 0.35
_ROW_HEIGHT, _ROW_MARGIN, _ARROW_WIDTH = 0.42, 0.95, 0.25
_ARROW: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 8, "shrinkA": 0, "shrinkB": 0}


def cell_figure(run: RunResult) -> Figure:
    """Operations have their colours of the β figure. Edges with `none` are left out."""
    graphs, options = cell_of(run).graphs(), operations(run)
    colours: Colours = {name: line_style(index)["color"] for index, name in enumerate(options)}
    if graphs[0].places:
        return _placed_figure(graphs[0], colours)
    if _is_chain(graphs[0]):
        return _chain_figure(graphs[0], colours)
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
    _draw_nodes(axes, graph, places, colours)
    return figure


def _is_chain(graph: Graph) -> bool:
    return all(edge[:2] == (n, n + 1) and edge.operation for n, edge in enumerate(graph.edges))


def _chain_figure(graph: Graph, colours: Colours) -> Figure:
    """Like lines of text. A new row starts where the nodes' name, their width, changes."""
    grouped = itertools.groupby(graph.edges, lambda edge: graph.nodes[edge.target])
    rows = [(name, [edge.operation for edge in edges]) for name, edges in grouped]
    box = max(map(label_width, graph.operations))
    step = box + _ARROW_WIDTH
    width = _ROW_MARGIN + step * max(len(layers) for _, layers in rows)
    figure = Figure(figsize=(width, height := _ROW_HEIGHT * len(rows)))
    axes, points = _canvas(figure, (0, 0, 1, 1), (0, 0), (width, height)), []
    for number, (name, layers) in enumerate(rows):
        y = height - _ROW_HEIGHT * (number + 0.5)
        axes.text(_ROW_MARGIN - 0.1, y, f"{name} channels", ha="right", va="center", fontsize=8)
        places = [(_ROW_MARGIN + step * (place + 0.5), y) for place in range(len(layers))]
        for operation, place in zip(layers, places, strict=True):
            _draw_label(axes, operation, place, colours[operation])
        above, left, right = y + _ROW_HEIGHT / 2, _ROW_MARGIN, places[-1][0] + step / 2 - 0.05
        points += [(left, above), (left, y), (right, y), (right, y - _ROW_HEIGHT / 2)]
    path = Path(np.array([*points[:-2], (points[-2][0] + _ARROW_WIDTH / 2, points[-2][1])]))
    axes.add_patch(FancyArrowPatch(path=path, color="0.6", lw=0.8, **_ARROW))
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
            axes.add_patch(FancyArrowPatch(path=_curve(route[1:-1]), **style, **_ARROW))
            _draw_label(axes, operation, route[-4:-2].mean(0), colours[operation])
        _draw_nodes(axes, graph, layout.nodes, colours)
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


def _draw_nodes(axes: Axes, graph: Graph, places: np.ndarray, colours: Colours) -> None:
    for label, place, operation in itertools.zip_longest(
        graph.nodes, places, graph.node_operations
    ):
        if operation:
            _draw_label(axes, f"{label}\n{operation}", place, colours[operation])
        else:
            axes.scatter(place[0], place[1], s=520, facecolor="whitesmoke", edgecolor="black")
            axes.annotate(label, place, ha="center", va="center")
