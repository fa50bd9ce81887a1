"""α as named groups of choices, and the selection that a supernet takes in its place."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax

Alpha = dict[str, jax.Array]
"""Raw architecture parameters: one [rows, options] array for each group."""


@dataclasses.dataclass(frozen=True)
class ChoiceGroup:
    """Decisions (rows) that pick among the same options."""

    name: str
    rows: tuple[str, ...]
    options: tuple[str, ...]


class Mixture(NamedTuple):
    """A selection in which every option runs, scaled by its weight."""

    weights: dict[str, jax.Array]


def init_alpha(key: jax.Array, groups: Sequence[ChoiceGroup]) -> Alpha:
    """1e-3 × N(0, 1), so that every option starts with nearly the same weight."""
    return {
        group.name: 1e-3 * jax.random.normal(group_key, (len(group.rows), len(group.options)))
        for group, group_key in zip(groups, jax.random.split(key, len(groups)), strict=True)
    }


def softmax_mixture(alpha: Alpha) -> Mixture:
    """The relaxation of DARTS: β = softmax(α) in each row."""
    return Mixture(jax.tree.map(jax.nn.softmax, alpha))
