"""A cell as nodes and edges."""

import dataclasses
from typing import NamedTuple


class Edge(NamedTuple):
    source: int
    target: int
    operation: str | None = None
    """None where the source is only passed on, as into a concatenation."""


@dataclasses.dataclass(frozen=True)
class Graph:
    """Every edge leads to a later node, and the last node is the output."""

    name: str
    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    places: tuple[tuple[float, float], ...] | None = None
    """Where to draw each node, in a space whose cells all have one shape."""

    @property
    def operations(self) -> list[str]:
        return [edge.operation for edge in self.edges if edge.operation]
