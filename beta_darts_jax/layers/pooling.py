"""Pools."""

import jax
import jax.numpy as jnp
import numpy as np

from beta_darts_jax.layers.windows import Window

AVERAGE_3X3 = Window("average", 3)


def window_shares(x: jax.Array, window: Window = AVERAGE_3X3) -> jax.Array:
    """One over the number of real pixels in each window of `x`, shape [height, width]."""
    rows, columns = (
        np.convolve(np.ones(side), np.ones(window.size))[window.margin :][: side : window.stride]
        for side in x.shape[1:3]
    )
    return jnp.asarray(1 / np.outer(rows, columns), jnp.promote_types(x.dtype, jnp.float32))


def pool(x: jax.Array, window: Window = AVERAGE_3X3) -> jax.Array:
    """An average leaves the padding out of its divisor."""
    size, stride, margins = window.size, window.stride, (window.margin,) * 2
    geometry = (1, size, size, 1), (1, stride, stride, 1), ((0, 0), margins, margins, (0, 0))
    if window.kind == "max":
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, *geometry)
    shares = window_shares(x, window)[None, :, :, None]
    sums = jax.lax.reduce_window(x.astype(shares.dtype), 0.0, jax.lax.add, *geometry)
    return (sums * shares).astype(x.dtype)


def halve(x: jax.Array) -> jax.Array:
    """The 2×2 average pool at stride 2."""
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).mean((2, 4))
