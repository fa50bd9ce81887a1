"""A large batch, taken a part at a time."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax

Carry = TypeVar("Carry")
Means = TypeVar("Means")


def accumulate(
    run: Callable[[Carry, Any], tuple[Carry, Means]], carry: Carry, batch: Any, size: int
) -> tuple[Carry, Means]:
    """Joins the means that `run(carry, part)` finds into those of the whole batch.

    Args:
        batch: Images and labels. Parts that hold only padding, labelled −1, cost nothing.
        size: Of each part; 0 for the whole batch at once.
    """
    images, labels = map(jnp.asarray, batch)
    if not 0 < size < len(labels):
        return run(carry, batch)
    missing = -len(labels) % size
    images = jnp.concatenate([images, images[:missing]]).reshape(-1, size, *images.shape[1:])
    labels = jnp.pad(labels, (0, missing), constant_values=-1).reshape(-1, size)
    shares = (labels >= 0).sum(1) / (labels >= 0).sum()
    run = jax.jit(run)  # So that finding its shapes costs no trace of its own.

    def add_part(state: tuple[Carry, Any], part: Any) -> tuple[tuple[Carry, Any], None]:
        def add() -> tuple[Carry, Any]:
            carry, means = run(state[0], part[1:])
            return carry, optax.tree.add_scale(state[1], part[0], means)

        return jax.lax.cond(part[0] > 0, add, lambda: state), None

    zeros = optax.tree.zeros_like(run.eval_shape(carry, (images[0], labels[0]))[1])
    return jax.lax.scan(add_part, (carry, zeros), (shares, images, labels))[0]
