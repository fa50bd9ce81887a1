"""Batch normalisation with PyTorch's constants and running statistics."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

EPSILON = 1e-5
NEW_BATCH_WEIGHT = 0.1


class Moments(NamedTuple):
    """Mean and biased variance, per channel."""

    mean: jax.Array
    variance: jax.Array


class BatchNorm(nn.Module):
    """Normalises by the batch's statistics in training, and by the running ones otherwise."""

    channels: int
    affine: bool = True

    def setup(self) -> None:
        # The running mean, then the running unbiased variance.
        self.running = self.variable(
            "batch_stats", "running", lambda: jnp.arange(2.0)[:, None].repeat(self.channels, 1)
        )
        if self.affine:
            self.scale = self.param("scale", nn.initializers.ones, (self.channels,), float)
            self.bias = self.param("bias", nn.initializers.zeros, (self.channels,), float)

    def __call__(self, x: jax.Array, training: bool) -> jax.Array:
        if training:
            moments = Moments(x.mean((0, 1, 2)), x.var((0, 1, 2)))
            self.track(moments, x)
        else:
            moments = Moments(*self.running.value)
        scale = jax.lax.rsqrt(moments.variance + EPSILON)
        centred = x - moments.mean[None, None, None]
        if not self.affine:
            return centred * scale[None, None, None]
        return centred * (scale * self.scale)[None, None, None] + self.bias[None, None, None]

    def track(self, moments: Moments, x: jax.Array) -> None:
        """Folds the moments of a batch shaped like `x` into the running statistics."""
        if self.is_initializing():
            return
        count = math.prod(x.shape[:-1])
        unbiased = jnp.stack([moments.mean, moments.variance * (count / max(count - 1, 1))])
        self.running.value += NEW_BATCH_WEIGHT * (unbiased - self.running.value)
