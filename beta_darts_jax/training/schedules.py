"""The recipes' learning rates."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from beta_darts_jax.config.recipes import STAIRCASE_EPOCHS
from beta_darts_jax.config.train import Schedule

_TAIL_EPOCHS = 5
_STAIR_EPOCHS, _STAIR_FACTOR = 2.4, 0.97


def rate_share(
    schedule: Schedule, epoch: jax.Array, epochs: int, warmup: jax.Array, within: ArrayLike = 0.0
) -> jax.Array:
    """The share of the highest rate in an epoch counted from 0, `within` of the way through it.

    The linear one is PC-DARTS's: it nearly reaches 0 five epochs early, and then falls slowly.
    The exponential one is EfficientNet's, and alone changes within an epoch.
    """
    if schedule == "exponential":
        elapsed = epoch + within
        stairs = jnp.floor(elapsed * (STAIRCASE_EPOCHS / epochs) / _STAIR_EPOCHS)
        return jnp.where(elapsed < warmup, elapsed / jnp.maximum(warmup, 1), _STAIR_FACTOR**stairs)
    if schedule == "cosine":
        share = (1 + jnp.cos(jnp.pi * epoch / epochs)) / 2
    else:
        tail, left = min(_TAIL_EPOCHS, epochs // 2), epochs - epoch
        share = jnp.where(left > tail, left - tail, left / max(tail, 1)) / (epochs - tail)
    return jnp.where(epoch < warmup, (epoch + 1) / jnp.maximum(warmup, 1), share)
