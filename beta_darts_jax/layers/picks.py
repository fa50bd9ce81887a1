"""Runs a traced list of operations between the states of a cell, and no others.

One loop holds one branch for each operation. Its backward pass computes each operation again from
the finished states, since JAX's own rule would store something for every branch not taken.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from beta_darts_jax.layers.normalization import Mode

Branch = Callable[[jax.Array, jax.Array, Mode], jax.Array]
"""`operation(weights, x, mode)`, for one edge's weights as a vector."""
Stacks = tuple[jax.Array, ...]
"""States on a leading axis. Sources lie in the first stack and targets in the last."""


class Picks(NamedTuple):
    """Indices, each [picks]. A pick reads no state that a later one adds to."""

    branch: jax.Array
    """Negative for a pick that runs nothing."""
    edge: jax.Array
    source: jax.Array
    target: jax.Array


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def add_picks(
    branches: tuple[Branch, ...], weights: jax.Array, stacks: Stacks, picks: Picks, mode: Mode
) -> Stacks:
    """Adds each pick's result to its target, in order. `weights` has a row for each edge."""

    def add(pick: Picks, stacks: Stacks) -> Stacks:
        out = lax.switch(pick.branch, branches, weights[pick.edge], stacks[0][pick.source], mode)
        return *stacks[:-1], _add_at(stacks[-1], pick.target, out)

    return _for_each(picks, add, stacks)


def _forward(branches: tuple[Branch, ...], weights: Any, stacks: Any, picks: Any, mode: Any) -> Any:
    stacks = add_picks(branches, weights, stacks, picks, mode)
    return stacks, (weights, stacks[0], picks, mode)


def _backward(branches: tuple[Branch, ...], residuals: Any, gradients: Stacks) -> Any:
    weights, sources, picks, mode = residuals

    def pull(branch: Branch, row: jax.Array, x: jax.Array, gradient: jax.Array) -> Any:
        return jax.vjp(lambda row, x: branch(row, x, mode), row, x)[1](gradient)

    def add(pick: Picks, totals: tuple[jax.Array, Stacks]) -> tuple[jax.Array, Stacks]:
        of_weights, of_stacks = totals
        of_row, of_x = lax.switch(
            *(pick.branch, [functools.partial(pull, branch) for branch in branches]),
            *(weights[pick.edge], sources[pick.source], of_stacks[-1][pick.target]),
        )
        of_sources = _add_at(of_stacks[0], pick.source, of_x)
        return _add_at(of_weights, pick.edge, of_row), (of_sources, *of_stacks[1:])

    last_first = jax.tree.map(jnp.flip, picks)
    return *_for_each(last_first, add, (jnp.zeros_like(weights), gradients)), None, None


add_picks.defvjp(_forward, _backward)


def _for_each(picks: Picks, update: Callable[[Picks, Any], Any], state: Any) -> Any:
    """Goes through the picks that run something."""
    is_idle = picks.branch < 0
    table = jnp.stack(picks, axis=1)[jnp.argsort(is_idle, stable=True)].astype(jnp.uint32)
    return lax.fori_loop(0, (~is_idle).sum(), lambda n, x: update(Picks(*table[n]), x), state)


def _add_at(stack: jax.Array, index: jax.Array, term: jax.Array) -> jax.Array:
    """In place, which XLA sees only if the index is unsigned and the axis is kept."""
    total = lax.dynamic_index_in_dim(stack, index) + term[None]
    return lax.dynamic_update_index_in_dim(stack, total, index, 0)
