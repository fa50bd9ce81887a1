"""SDARTS (Chen and Hsieh, 2020): w trains at a point near β. As in its program, not near α."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

Beta = dict[str, jax.Array]
LossAndGradient = Callable[[Beta], tuple[jax.Array, Beta]]
Perturbation = Callable[[jax.Array, Beta, LossAndGradient], Beta]
"""`perturb(key, beta, loss_and_gradient)`; the last is for the w batch, with running statistics."""


def random_perturbation(epsilon: ArrayLike) -> Perturbation:
    """SDARTS-RS: adds uniform noise in ±ε."""

    def perturb(key: jax.Array, beta: Beta, _: LossAndGradient) -> Beta:
        uniform = functools.partial(jax.random.uniform, minval=-1)
        noise = optax.tree.random_like(key, beta, uniform)
        return jax.tree.map(_project, optax.tree.add_scale(beta, epsilon, noise))

    return perturb


def adversarial_perturbation(epsilon: ArrayLike, steps: int = 7) -> Perturbation:
    """SDARTS-ADV: signed gradient ascent within ±ε from a random start, or β if that is worse."""

    def ascend(centre: jax.Array, point: jax.Array, gradient: jax.Array) -> jax.Array:
        moved = point + 2 * epsilon / steps * jnp.sign(gradient)
        return _project(jnp.clip(moved, centre - epsilon, centre + epsilon))

    def perturb(key: jax.Array, beta: Beta, loss_and_gradient: LossAndGradient) -> Beta:
        def attack(point: Beta, _: None) -> tuple[Beta, None]:
            return jax.tree.map(ascend, beta, point, loss_and_gradient(point)[1]), None

        start = random_perturbation(epsilon)(key, beta, loss_and_gradient)
        end, _ = jax.lax.scan(attack, start, length=steps)
        both = jax.tree.map(lambda *rows: jnp.stack(rows), beta, end)
        before, after = jax.lax.map(lambda point: loss_and_gradient(point)[0], both)
        return optax.tree.where(after < before, beta, end)

    return perturb


def _project(rows: jax.Array) -> jax.Array:
    """Clamps to [0, 1] and rescales. A row with nothing left becomes one-hot at its largest."""
    clamped = jnp.clip(rows, 0, 1)
    largest = jax.nn.one_hot(rows.argmax(1), rows.shape[1], dtype=rows.dtype)
    clamped = jnp.where(clamped.any(1, keepdims=True), clamped, largest)
    return clamped / clamped.sum(1, keepdims=True)
