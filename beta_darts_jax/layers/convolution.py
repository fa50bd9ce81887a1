"""Convolution and dense layers with PyTorch's padding and initial weights."""

import math

import flax.linen as nn
import jax

from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.cpu.any_conv import LAYOUTS, Geometry, any_conv
from beta_darts_jax.layers.cpu.conv_3x3 import conv_3x3


def uniform_by_fan_in(key: jax.Array, shape: tuple[int, ...], fan_in: int) -> jax.Array:
    """U(±1/√fan_in)."""
    bound = 1 / math.sqrt(fan_in)
    return jax.random.uniform(key, (math.prod(shape),), float, -bound, bound).reshape(shape)


class Conv(nn.Module):
    """A square convolution without bias, padded by `size // 2` on every side."""

    inputs: int
    outputs: int
    size: int
    form: LayerForm
    stride: int = 1

    def setup(self) -> None:
        shape = (self.size, self.size, self.inputs, self.outputs)
        self.kernel = self.param("kernel", uniform_by_fan_in, shape, math.prod(shape[:3]))

    def __call__(self, x: jax.Array) -> jax.Array:
        if self.size == self.stride == 1:
            return x @ self.kernel[0, 0]
        if self.size == 3 and self.form == "tuned":
            return conv_3x3(x, self.kernel, self.stride)
        strides, padding = (self.stride,) * 2, ((self.size // 2,) * 2,) * 2
        if self.form != "plain":
            return any_conv(x, self.kernel, Geometry(strides, padding))
        return jax.lax.conv_general_dilated(x, self.kernel, strides, padding, None, None, LAYOUTS)


class Dense(nn.Module):
    """A dense layer with bias."""

    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs = x.shape[-1]
        kernel = self.param("kernel", uniform_by_fan_in, (inputs, self.outputs), inputs)
        bias = self.param("bias", uniform_by_fan_in, (self.outputs,), inputs)
        return x @ kernel + bias[None]
