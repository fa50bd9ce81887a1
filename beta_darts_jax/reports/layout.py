"""Lays a cell out from left to right, so that no node or label covers another."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from beta_darts_jax.genotypes.graph import Edge, Graph

# Inches that each kind of point needs in its column.
_NODE_HEIGHT, _LABEL_HEIGHT, _LINE_HEIGHT = 0.5, 0.28, 0.12
_NODE_WIDTH, _BEND_WIDTH, _LETTER_WIDTH = 0.34, 0.4, 0.068
_SWEEPS = 8


@dataclasses.dataclass(frozen=True)
class Layout:
    """In inches from the lower left corner."""

    nodes: np.ndarray
    routes: list[np.ndarray]
    """For each edge, where it enters and leaves each column. Its label spans [-4] to [-3]."""
    width: float
    height: float


def lay_out(graph: Graph, edges: Sequence[Edge]) -> Layout:
    """Nodes take the even columns, by depth. An edge has a point in each column that it crosses."""
    columns = [0] * len(graph.nodes)
    for source, target, _ in sorted(graph.edges, key=lambda edge: edge.target):
        columns[target] = max(columns[target], columns[source] + 2)
    columns[-1] = max(columns[:-1]) + 2
    on_nodes, paths = graph.node_operations or [None] * len(columns), []
    sizes = [(label_width(each) if each else _NODE_WIDTH, _NODE_HEIGHT) for each in on_nodes]
    for source, target, operation in edges:
        crossed = range(columns[source] + 1, columns[target])
        paths.append([source, *range(len(columns), len(columns) + len(crossed)), target])
        columns += crossed
        sizes += [(0.0, _LINE_HEIGHT)] * len(crossed)
        if operation:
            sizes[-1] = label_width(operation), _LABEL_HEIGHT
    widths, heights = np.transpose(sizes)
    members = [np.flatnonzero(np.equal(columns, each)) for each in range(max(columns) + 1)]

    spans = np.array([widths[points].max(initial=0) for points in members])
    centres = np.cumsum(spans + _BEND_WIDTH) - (spans + _BEND_WIDTH) / 2
    ys = -_levels(members, paths, heights)
    ys -= (ys - heights / 2).min() - _LINE_HEIGHT

    def route(path: list[int]) -> np.ndarray:
        sides = ((point, side) for point in path for side in (-0.5, 0.5))
        return np.array([(centres[columns[p]] + s * spans[columns[p]], ys[p]) for p, s in sides])

    nodes = np.column_stack([centres[columns], ys])[: len(graph.nodes)]
    width, height = (spans + _BEND_WIDTH).sum(), (ys + heights / 2).max()
    return Layout(nodes, list(map(route, paths)), width, height)


def label_width(text: str) -> float:
    return _LETTER_WIDTH * (len(text) + 1)


def _levels(members: list[np.ndarray], paths: list[list[int]], heights: np.ndarray) -> np.ndarray:
    """Sweeps to and fro, moving each point to the mean level of its neighbours in the last column.

    Sugiyama's barycentre method, which straightens edges and undoes most crossings.
    """
    levels = np.zeros(len(heights))
    levels[members[0]] = _apart(levels[members[0]], heights[members[0]])
    links = [link for path in paths for link in itertools.pairwise(path)]
    linked = set(itertools.chain(*paths))
    for sweep in range(2 * _SWEEPS + 1):
        way = -1 if sweep % 2 else 1
        for points in members[::way][1:]:
            for point in points:
                if neighbours := [link[::way][0] for link in links if link[::way][1] == point]:
                    # The old level breaks ties.
                    levels[point] = 0.99 * levels[neighbours].mean() + 0.01 * levels[point]
                elif point not in linked:
                    levels[point] = levels[points].mean()
            levels[points] = _apart(levels[points], heights[points])
    return levels


def _apart(levels: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Nearby levels, in the same order, at which the points do not overlap."""
    order = np.argsort(levels, kind="stable")
    stacked = np.cumsum(heights[order]) - heights[order] / 2
    slack = levels[order] - stacked
    pushed = np.maximum.accumulate(slack), np.minimum.accumulate(slack[::-1])[::-1]
    return (stacked + np.mean(pushed, 0))[np.argsort(order)]
