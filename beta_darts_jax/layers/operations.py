"""The candidate operations, and the edge that mixes them."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from beta_darts_jax.config.search import Form
from beta_darts_jax.layers.convolution import Conv
from beta_darts_jax.layers.cpu.fused_edge import fused_edge
from beta_darts_jax.layers.normalization import BatchNorm, Mode
from beta_darts_jax.layers.pooling import average_pool_3x3


class ReluConvNorm(nn.Module):
    """ReLU, convolution, batch normalisation."""

    inputs: int
    outputs: int
    size: int
    form: Form
    stride: int = 1
    affine: bool = True

    def setup(self) -> None:
        self.conv = Conv(self.inputs, self.outputs, self.size, self.form, self.stride)
        self.norm = BatchNorm(self.outputs, self.affine)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return self.norm(self.conv(nn.relu(x)), mode)


class MixedEdge(nn.Module):
    """The weighted sum of NAS-Bench-201's operations (DARTS, Eq. 2)."""

    channels: int
    form: Form

    def setup(self) -> None:
        self.nor_conv_1x1, self.nor_conv_3x3 = (
            ReluConvNorm(self.channels, self.channels, size, self.form, affine=False)
            for size in (1, 3)
        )

    def __call__(self, x: jax.Array, weights: jax.Array, mode: Mode) -> jax.Array:
        """`weights` follows `genotypes.nasbench201.OPERATIONS`; `none` adds nothing."""
        _, skip, conv_1x1, conv_3x3, pool = weights
        convolutions = self.nor_conv_1x1, self.nor_conv_3x3
        if self.form == "tuned" and mode.training:
            kernels = tuple(operation.conv.kernel for operation in convolutions)
            fused_weights = jnp.stack([conv_1x1, conv_3x3, skip, pool])
            out, moments = fused_edge(x, kernels, fused_weights, mode.shares)
            for branch, operation in enumerate(convolutions):
                operation.norm.track(moments[:, branch], x, mode)
            return out
        return (
            skip * x
            + conv_1x1 * self.nor_conv_1x1(x, mode)
            + conv_3x3 * self.nor_conv_3x3(x, mode)
            + pool * average_pool_3x3(x)
        )
