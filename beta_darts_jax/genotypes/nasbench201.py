"""A NAS-Bench-201 cell and its string form."""

import dataclasses
import difflib
import functools
import itertools
import random
from collections.abc import Iterator, Sequence

from beta_darts_jax.errors import UserError

OPERATIONS = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
PARAMETER_FREE = ("none", "skip_connect", "avg_pool_3x3")
NODES = (1, 2, 3)
EDGES = tuple((target, source) for target in NODES for source in range(target))
CELL_COUNT = len(OPERATIONS) ** len(EDGES)


@dataclasses.dataclass(frozen=True)
class Cell:
    """One operation for each of `EDGES`."""

    operations: tuple[str, ...]

    def __str__(self) -> str:
        entries = iter(self.operations)
        nodes = ("|".join(f"{next(entries)}~{source}" for source in range(n)) for n in NODES)
        return "+".join(f"|{node}|" for node in nodes)

    @classmethod
    def parse(cls, text: str, operations: Sequence[str] = OPERATIONS) -> "Cell":
        """Reads `|op~0|+|op~0|op~1|+|op~0|op~1|op~2|`, or a cell's index in the benchmark.

        White space, letter case, surrounding quotes and the order within a node do not matter.
        """
        compact = "".join(text.split()).strip("'\"`“”‘’").lower()
        if text.strip().isdecimal():
            if len(compact) > 9 or int(compact) >= CELL_COUNT:
                raise UserError(f"There is no cell {compact:.20}; indices end at {CELL_COUNT - 1}.")
            return _benchmark_order()[int(compact)]
        groups = compact.split("+")
        if len(groups) != len(NODES):
            raise UserError(
                f"The cell {text!r:.120} has {len(groups)} node(s), not {len(NODES)}. Write it in "
                "quotes, like '|none~0|+|none~0|none~1|+|none~0|none~1|none~2|'."
            )
        nodes = (_parse_node(*pair, operations) for pair in zip(NODES, groups, strict=True))
        return cls(tuple(itertools.chain(*nodes)))

    @property
    def in_benchmark(self) -> bool:
        """False if it has an operation of the user's."""
        return set(self.operations) <= set(OPERATIONS)

    @property
    def position(self) -> int:
        """The cell's place in `all_cells()`."""
        digits = "".join(str(OPERATIONS.index(operation)) for operation in self.operations)
        return int(digits, len(OPERATIONS))

    @property
    def index(self) -> int:
        """The cell's number in the official benchmark files."""
        return _benchmark_order().index(self)

    def parameters(self) -> int:
        """The size of the benchmark's CIFAR-10 network; edges that lead nowhere count too."""
        per_operation = {"nor_conv_1x1": 28_000, "nor_conv_3x3": 243_040}
        return 73_306 + sum(per_operation.get(operation, 0) for operation in self.operations)


def all_cells() -> Iterator[Cell]:
    """Every cell, with the last edge changing fastest."""
    return map(Cell, itertools.product(OPERATIONS, repeat=len(EDGES)))


@functools.cache
def _benchmark_order() -> list[Cell]:
    cells = list(all_cells())
    random.Random(88).shuffle(cells)
    return cells


def _parse_node(node: int, group: str, operations: Sequence[str]) -> list[str]:
    entries = [entry.partition("~") for entry in group.strip("|").split("|")]
    for operation, _, _ in entries:
        if operation not in operations:
            close = difflib.get_close_matches(operation[:40], operations, n=1)
            hint = f"Did you mean {close[0]}? " if close else ""
            raise UserError(
                f"Node {node} has the unknown operation {operation!r:.40}. "
                f"{hint}The operations are {', '.join(operations)}."
            )
    entries.sort(key=lambda entry: entry[2])
    sources = [str(source) for source in range(node)]
    if [source for _, _, source in entries] != sources:
        raise UserError(
            f"Node {node} is {group!r:.120}, but it needs exactly one edge from each earlier node: "
            f"|{'|'.join(f'op~{source}' for source in sources)}|."
        )
    return [operation for operation, _, _ in entries]
