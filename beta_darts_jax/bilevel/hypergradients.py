"""Estimates of the validation loss's gradient with respect to the selection."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax

from beta_darts_jax.spaces.passes import Pass

_RADIUS = 0.01


class Problem(NamedTuple):
    """The two levels at the current selection, as functions of w."""

    train: Callable[[optax.Params, Literal["selection", "all"]], Pass]
    valid: Callable[[optax.Params, Literal["selection", "all"]], Pass]
    update: Callable[[optax.Updates, jax.Array], optax.Updates]
    """What w's optimiser would add to w for a gradient and its loss, without clipping."""


Hypergradient = Callable[[Problem, optax.Params], Pass]
"""`estimate(problem, weights)`: a validation pass whose `selection_gradient` is the estimate."""


def first_order(problem: Problem, weights: optax.Params) -> Pass:
    """Treats w as a constant."""
    return problem.valid(weights, "selection")


def second_order(problem: Problem, weights: optax.Params) -> Pass:
    """Looks one step of w ahead, with a central difference (Liu et al., 2019, Eqs. 7 and 8)."""
    train = problem.train(weights, "all")
    update, pull_back = jax.vjp(lambda g: problem.update(g, train.objective), train.weight_gradient)
    ahead = problem.valid(optax.apply_updates(weights, update), "all")

    # For SGD this is −ξ∇L_val, and flooding may reverse it.
    (direction,) = pull_back(ahead.weight_gradient)
    length = optax.tree.norm(direction)
    radius = _RADIUS / jnp.where(length > 0, length, 1)

    def at(sign: jax.Array) -> optax.Updates:
        moved = optax.tree.add_scale(weights, sign * radius, direction)
        return problem.train(moved, "selection").selection_gradient

    sides = jax.lax.map(at, jnp.array([1.0, -1.0]))
    gradient = jax.tree.map(
        lambda direct, pair: direct + (pair[0] - pair[1]) / (2 * radius),
        ahead.selection_gradient,
        sides,
    )
    return ahead._replace(selection_gradient=gradient)
