"""How many architectures a search space holds, in exact integers."""

import dataclasses
import decimal
import functools
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from beta_darts_jax.config.checks import OneOf, Range
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes import darts, mobilenet, nasbench101, nasbench201

# With these, no count has more than the 4,300 digits that Python prints.
_LIMITS = {
    "nodes": Range(int, 4, 50),
    "operations": Range(int, 1, 1000),
    "layers": Range(int, 1, 100),
}


class _Count(NamedTuple):
    value: int
    rule: str


_Counts = dict[str, _Count]


@dataclasses.dataclass(frozen=True)
class SpaceSize:
    """A space's size under each rule of counting. Printing it gives the command's text."""

    space: str
    settings: dict[str, int]
    counts: dict[str, int]
    rules: dict[str, str]
    """What each of `counts` counts."""

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        settings = ", ".join(f"{name} = {value}" for name, value in self.settings.items())
        rows = (f"  {self.rules[name]}: {_written(count)}" for name, count in self.counts.items())
        return "\n".join([f"{self.space}, with {settings}:", *rows])


def space_size(
    space: str,
    *,
    nodes: int | None = None,
    operations: int | None = None,
    layers: int | None = None,
) -> SpaceSize:
    """Counts a space's architectures. A setting that is left out is the space's own.

    Args:
        nodes: Those of a cell, its inputs and output included: 4 to 50.
        operations: The number of candidates: 1 to 1,000.
        layers: Those of each MobileNet stage but the last: 1 to 100.
    """
    count = _COUNTERS[OneOf(tuple(_COUNTERS)).check("space", space)]
    settings = {name: each.default for name, each in inspect.signature(count).parameters.items()}
    settings["operations"] = len(SPACES[space].operations)
    for name, value in {"nodes": nodes, "operations": operations, "layers": layers}.items():
        if value is None:
            continue
        if name not in settings:
            raise UserError(
                f"{name} is {value}, but the size of {space} depends only on "
                f"{' and '.join(settings)}; leave it out."
            )
        settings[name] = _LIMITS[name].check(name, value)
    counts = count(**settings)
    values = {name: each.value for name, each in counts.items()}
    return SpaceSize(space, settings, values, {name: each.rule for name, each in counts.items()})


def _nasbench201(operations: int, nodes: int = len(nasbench201.NODES) + 1) -> _Counts:
    return {"cells": _Count(operations ** math.comb(nodes, 2), "Cells")}


def _darts(operations: int, nodes: int = len(darts.NODES) + 3) -> _Counts:
    """`sampled_cells` is Eq. C of CNAS's supplement, K^(2(B−3))·((B−2)!)²."""
    sources = range(2, nodes - 1)  # How many each intermediate node chooses among.
    sampled = math.prod((count * operations) ** 2 for count in sources)
    derived = math.prod(math.comb(count, 2) * (operations - 1) ** 2 for count in sources)
    return {
        "sampled_cells": _Count(sampled, "Cells that CNAS samples (its Eq. C)"),
        "sampled_pairs": _Count(sampled**2, "Sampled pairs of a normal and a reduction cell"),
        "derived_cells": _Count(derived, "Cells that DARTS derives (distinct sources, no none)"),
        "derived_pairs": _Count(derived**2, "Derived pairs"),
    }


def _one_shot(parent_counts: tuple[int, ...], operations: int) -> _Counts:
    choices = (itertools.combinations(range(node), k) for node, k in enumerate(parent_counts, 1))
    wirings = list(itertools.product(*choices))
    blocks = range(1, len(parent_counts))
    read = sum(operations ** len(set(blocks) & set().union(*wiring)) for wiring in wirings)
    # With its number as its operation, a block stays recognisable after pruning.
    pruned = {nasbench101.Cell.of(wiring, list(map(str, blocks))) for wiring in wirings}
    numbered = sum(operations ** len(cell.operations) for cell in pruned)
    bare = {nasbench101.Cell(cell.parents, ("",) * len(cell.operations)) for cell in pruned}
    shapes = {cell.hash: cell for cell in bare}.values()
    distinct = sum(_labellings(shape, operations) for shape in shapes)
    return {
        "wirings": _Count(len(wirings), "Choices of parents"),
        "choices": _Count(len(wirings) * operations ** len(blocks), "With each block's operation"),
        "read_choices": _Count(read, "With operations only on blocks that are some node's parent"),
        "pruned_cells": _Count(numbered, "Distinct after pruning, block numbers kept"),
        "distinct_cells": _Count(distinct, "Distinct up to isomorphism"),
    }


def _labellings(cell: nasbench101.Cell, operations: int) -> int:
    """By Burnside's lemma: the mean, over the cell's symmetries, of the labellings they keep."""
    edges = {(parent, node) for node, each in enumerate(cell.parents, 1) for parent in each}
    output = len(cell.parents)
    orders = ((0, *blocks, output) for blocks in itertools.permutations(range(1, output)))
    symmetries = [order for order in orders if all((order[a], order[b]) in edges for a, b in edges)]
    return sum(operations ** (_cycles(order) - 2) for order in symmetries) // len(symmetries)


def _cycles(permutation: tuple[int, ...]) -> int:
    unseen, cycles = set(permutation), 0
    while unseen:
        place, cycles = unseen.pop(), cycles + 1
        while (place := permutation[place]) in unseen:
            unseen.remove(place)
    return cycles


def _mobilenet(operations: int, layers: int = SPACES["mobilenet"].defaults["layers"]) -> _Counts:
    """One of the operations is the skip, which a stage's first layer cannot be."""
    blocks, depths = operations - 1, mobilenet.depths(layers)
    choices = math.prod(blocks * operations ** (depth - 1) for depth in depths)
    distinct = math.prod(sum(blocks**kept for kept in range(1, depth + 1)) for depth in depths)
    return {
        "choices": _Count(choices, "Choices of each layer's operation"),
        "distinct_networks": _Count(distinct, "Distinct once skipped layers are removed"),
    }


def _written(count: int) -> str:
    return f"{count:,}" + f" ≈ {decimal.Decimal(count):.1e}".replace("+", "") * (count >= 10**9)


_COUNTERS: dict[str, Callable[..., _Counts]] = {
    "nasbench201": _nasbench201,
    "darts": _darts,
    **{
        f"nasbench1shot1-{number}": functools.partial(_one_shot, parent_counts)
        for number, parent_counts in nasbench101.PARENT_COUNTS.items()
    },
    "mobilenet": _mobilenet,
}
