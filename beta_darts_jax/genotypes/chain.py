"""A genotype for a user's space whose cell is a row of operations."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.graph import Edge, Graph
from beta_darts_jax.genotypes.names import unknown_operation
from beta_darts_jax.genotypes.sizes import Scale, Size


@dataclasses.dataclass(frozen=True)
class Chain(abc.ABC):
    """Written as `space: first second third`. A subclass gives the three names below and `size`."""

    operations: tuple[str, ...]

    space: ClassVar[str]
    standard_operations: ClassVar[tuple[str, ...]]
    scales: ClassVar[Mapping[str, Scale]]

    main_cell: ClassVar[str] = "cell"

    @abc.abstractmethod
    def size(self, scale: Scale) -> Size | None: ...

    def __str__(self) -> str:
        return " ".join([f"{self.space}:", *self.operations])

    def to_json(self) -> str:
        return str(self)

    @classmethod
    def published(cls) -> Mapping[str, Self]:
        return {}

    @classmethod
    def recognizes(cls, text: str) -> bool:
        return text.lstrip(' "').startswith(f"{cls.space}:")

    @classmethod
    def parse(cls, text: str, operations: Sequence[str] = ()) -> Self:
        chosen = text.strip().strip('"').removeprefix(f"{cls.space}:").split()
        known = operations or cls.standard_operations
        if not chosen:
            raise UserError(f"{text!r:.60} lists no operation; choose from {', '.join(known)}.")
        for number, name in enumerate(chosen, 1):
            if name not in known:
                raise UserError(unknown_operation(f"Place {number}", name, known))
        return cls(tuple(chosen))

    def graphs(self) -> tuple[Graph, ...]:
        nodes = "in", *map(str, range(1, len(self.operations) + 1)), "out"
        edges = tuple(Edge(node, node + 1) for node in range(len(nodes) - 1))
        return (Graph(self.main_cell, nodes, edges, None, (None, *self.operations, None)),)
