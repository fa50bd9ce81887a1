"""Candidate operations."""

import contextlib
import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from beta_darts_jax.config.functions import name_of
from beta_darts_jax.errors import UserError
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.convolution import Conv
from beta_darts_jax.layers.cpu.any_conv import intercept_flax_conv
from beta_darts_jax.layers.normalization import BatchNorm, Mode

Operation = Callable[[jax.Array, Callable[[jax.Array], jax.Array]], jax.Array]
"""A user's `operation(x, normalize)`. It may create Flax layers, and keeps the shape of `x`."""


class ReluConvNorm(nn.Module):
    """ReLU, convolution, batch normalisation."""

    inputs: int
    outputs: int
    size: int
    form: LayerForm
    stride: int = 1
    affine: bool = True

    def setup(self) -> None:
        self.conv = Conv(self.inputs, self.outputs, self.size, self.form, self.stride)
        self.norm = BatchNorm(self.outputs, self.affine)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return self.norm(self.conv(nn.relu(x)), mode)


class UserOperation(nn.Module):
    """Holds the variables of the layers that a user's operation creates."""

    operation: Operation
    form: LayerForm

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        def normalize(y: jax.Array) -> jax.Array:
            return BatchNorm(y.shape[-1], affine=False)(y, mode)

        on_cpu = self.form != "plain"
        with nn.intercept_methods(intercept_flax_conv) if on_cpu else contextlib.nullcontext():
            out = self.operation(x, normalize)
        if (shape := getattr(out, "shape", type(out).__name__)) != x.shape:
            raise UserError(
                f"The operation {name_of(self.operation)} turns shape {x.shape} into {shape}; "
                "it must keep the shape of its input."
            )
        return out.astype(x.dtype)


@functools.lru_cache
def has_weights(operation: Operation, channels: int) -> bool:
    layer = UserOperation(operation, "plain", parent=None)
    x, mode = jnp.zeros((2, 8, 8, channels)), Mode(False, jnp.ones(2))
    return "params" in jax.eval_shape(layer.init, jax.random.key(0), x, mode)
