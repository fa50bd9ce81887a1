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
    node_operations: tuple[str | None, ...] = ()
    """One for each node, in a space whose operations sit on nodes."""
    digest: str | None = None
    """The same under any numbering of the nodes, in a space where that makes no new cell."""

    @property
    def operations(self) -> list[str]:
        on_edges = (edge.operation for edge in self.edges)
        return [operation for operation in (*on_edges, *self.node_operations) if operation]
