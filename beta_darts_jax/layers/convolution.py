"""Convolution and dense layers with PyTorch's padding and initial weights."""

import math

import flax.linen as nn
import jax

from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.cpu.any_conv import LAYOUTS, Geometry, any_conv
from beta_darts_jax.layers.cpu.conv_3x3 import conv_3x3
from beta_darts_jax.layers.windows import Window


def uniform_by_fan_in(key: jax.Array, shape: tuple[int, ...], fan_in: float) -> jax.Array:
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
        return convolve(x, self.kernel, Window("convolution", self.size, 1, self.stride), self.form)


def convolve(x: jax.Array, kernel: jax.Array, window: Window, form: LayerForm) -> jax.Array:
    """In the type of `x`. A kernel with one input channel is depthwise."""
    size, stride, groups = window.size, window.stride, x.shape[-1] // kernel.shape[2]
    is_whole = x.shape[1] % stride == x.shape[2] % stride == 0
    if form == "tuned" and (size, window.dilation, groups) == (3, 1, 1) and is_whole:
        return conv_3x3(x, kernel, stride)
    kernel = kernel.astype(x.dtype)
    if size == stride == groups == 1:
        return x @ kernel[0, 0]
    padding, dilation = ((window.margin,) * 2,) * 2, (window.dilation,) * 2
    geometry = Geometry((stride, stride), padding, (1, 1), dilation, groups)
    if form != "plain":
        return any_conv(x, kernel, geometry)
    return jax.lax.conv_general_dilated(x, kernel, dimension_numbers=LAYOUTS, **geometry._asdict())


class Dense(nn.Module):
    """A dense layer with bias, in the type of its weights."""

    outputs: int
    random_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs = x.shape[-1]
        kernel = self.param("kernel", uniform_by_fan_in, (inputs, self.outputs), inputs)
        bias = self.param(
            "bias", uniform_by_fan_in, (self.outputs,), inputs if self.random_bias else math.inf
        )
        return x @ kernel + bias[None]
