"""Average pools."""

import jax
import jax.numpy as jnp
import numpy as np


def window_shares(x: jax.Array) -> jax.Array:
    """One over the number of real pixels in each 3×3 window of `x`, shape [height, width]."""
    rows, columns = (np.convolve(np.ones(side), np.ones(3))[1:-1] for side in x.shape[1:3])
    return jnp.asarray(1 / np.outer(rows, columns), x.dtype)


def average_pool_3x3(x: jax.Array) -> jax.Array:
    """Stride 1, with the padding left out of the divisor."""
    sums = jax.lax.reduce_window(x, 0.0, jax.lax.add, (1, 3, 3, 1), (1, 1, 1, 1), "SAME")
    return sums * window_shares(x)[None, :, :, None]


def halve(x: jax.Array) -> jax.Array:
    """The 2×2 average pool at stride 2."""
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).mean((2, 4))
