"""Batch normalisation with PyTorch's constants and running statistics."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

EPSILON = 1e-5
NEW_BATCH_WEIGHT = 0.1


@struct.dataclass
class Mode:
    """Where a pass takes its statistics from."""

    training: bool = struct.field(pytree_node=False)
    """From the batch, updating the running statistics; or else from the running statistics."""
    present: jax.Array
    """1 for each real image, 0 for padding. A padded batch gives what the shorter one would."""

    @property
    def shares(self) -> jax.Array:
        return self.present / self.present.sum()


class BatchNorm(nn.Module):
    channels: int
    affine: bool = True
    new_batch_weight: float = NEW_BATCH_WEIGHT

    def setup(self) -> None:
        # The running mean, then the running unbiased variance.
        self.running = self.variable(
            "batch_stats", "running", lambda: jnp.arange(2.0)[:, None].repeat(self.channels, 1)
        )
        if self.affine:
            self.scale = self.param("scale", nn.initializers.ones, (self.channels,), float)
            self.bias = self.param("bias", nn.initializers.zeros, (self.channels,), float)

    def __call__(self, x: jax.Array, mode: Mode, ran: jax.Array | None = None) -> jax.Array:
        """Statistics are never in bfloat16, and are tracked only where `ran`."""
        if mode.training:
            moments = batch_moments(x, mode.shares)
            self.track(moments, x, mode, ran)
        else:
            moments = self.running.value
        return normalized(x, moments, *((self.scale, self.bias) if self.affine else (1.0, 0.0)))

    def track(
        self, moments: jax.Array, x: jax.Array, mode: Mode, ran: jax.Array | None = None
    ) -> None:
        """Folds in the mean and biased variance, [2, channels], of a batch shaped like `x`."""
        if not self.is_initializing():
            count, old = mode.present.sum() * x.shape[1] * x.shape[2], self.running.value
            new = _updated(old, jax.lax.stop_gradient(moments), count, self.new_batch_weight)
            self.running.value = new if ran is None else jnp.where(ran, new, old)


# These are jitted so that layers of one shape share a trace.


@jax.jit
def batch_moments(x: jax.Array, shares: jax.Array) -> jax.Array:
    def average(values: jax.Array) -> jax.Array:
        return (values.mean((1, 2)) * shares[:, None]).sum(0)

    x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    mean = average(x)
    return jnp.stack([mean, average(jnp.square(x - mean[None, None, None]))])


@jax.jit
def normalized(
    x: jax.Array, moments: jax.Array, scale: Any, bias: Any, epsilon: float = EPSILON
) -> jax.Array:
    mean, variance = moments
    gain = scale * jax.lax.rsqrt(variance + epsilon)
    mean, gain, bias = (jnp.broadcast_to(value, x.shape) for value in (mean, gain, bias))
    return ((x - mean) * gain + bias).astype(x.dtype)


@jax.jit
def _updated(running: jax.Array, moments: jax.Array, count: jax.Array, weight: float) -> jax.Array:
    unbiased = moments * jnp.array([[1], [count / jnp.maximum(count - 1, 1)]])
    return running + weight * (unbiased - running)
