"""The recipes' learning rates."""

import jax
import jax.numpy as jnp

from beta_darts_jax.config.train import Schedule

_TAIL_EPOCHS = 5


def rate_share(schedule: Schedule, epoch: jax.Array, epochs: int, warmup: jax.Array) -> jax.Array:
    """The share of the highest rate in an epoch counted from 0.

    The linear one is PC-DARTS's: it nearly reaches 0 five epochs early, and then falls slowly.
    """
    if schedule == "cosine":
        share = (1 + jnp.cos(jnp.pi * epoch / epochs)) / 2
    else:
        tail, left = min(_TAIL_EPOCHS, epochs // 2), epochs - epoch
        share = jnp.where(left > tail, left - tail, left / max(tail, 1)) / (epochs - tail)
    return jnp.where(epoch < warmup, (epoch + 1) / jnp.maximum(warmup, 1), share)
