"""Convolution and dense layers with PyTorch's padding and initial weights."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from beta_darts_jax.config.search import Form

_convolve = functools.partial(
    jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC")
)


def uniform_by_fan_in(key: jax.Array, shape: tuple[int, ...], fan_in: int) -> jax.Array:
    """U(±1/√fan_in)."""
    bound = 1 / math.sqrt(fan_in)
    return jax.random.uniform(key, (math.prod(shape),), float, -bound, bound).reshape(shape)


class Conv(nn.Module):
    """A square convolution without bias, padded by `size // 2` on every side."""

    inputs: int
    outputs: int
    size: int
    form: Form
    stride: int = 1

    def setup(self) -> None:
        shape = (self.size, self.size, self.inputs, self.outputs)
        self.kernel = self.param("kernel", uniform_by_fan_in, shape, math.prod(shape[:3]))

    def __call__(self, x: jax.Array) -> jax.Array:
        return (_tuned if self.form == "tuned" else _plain)(x, self.kernel, self.stride)


class Dense(nn.Module):
    """A dense layer with bias."""

    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs = x.shape[-1]
        kernel = self.param("kernel", uniform_by_fan_in, (inputs, self.outputs), inputs)
        bias = self.param("bias", uniform_by_fan_in, (self.outputs,), inputs)
        return x @ kernel + bias[None]


def adjoint(kernel: jax.Array) -> jax.Array:
    """The kernel that takes a convolution's gradient from its output to its input."""
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _plain(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return _convolve(x, kernel, (stride, stride), [(len(kernel) // 2,) * 2] * 2)


def _tuned_backward(
    stride: int, residuals: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Both gradients as NHWC convolutions: inside a loop, XLA:CPU has no other fast layout."""
    x, kernel = residuals
    margin, strides = len(kernel) // 2, (stride, stride)
    unread = [(side - 1) % stride for side in x.shape[1:3]]
    x_gradient = _convolve(
        gradient, adjoint(kernel), (1, 1), [(margin, margin + n) for n in unread], strides
    )
    kernel_gradient = _convolve(
        x.swapaxes(0, 3),
        jnp.moveaxis(gradient, 0, 2),
        (1, 1),
        [(margin, margin - n) for n in unread],
        rhs_dilation=strides,
    )
    return x_gradient, jnp.moveaxis(kernel_gradient, 0, 2)


_tuned = jax.custom_vjp(_plain, nondiff_argnums=(2,))
_tuned.defvjp(lambda x, kernel, stride: (_plain(x, kernel, stride), (x, kernel)), _tuned_backward)
