"""Any 2-D convolution, with gradients that stay fast inside a loop on the CPU.

Within a loop XLA:CPU is fast only for NHWC images and HWIO kernels, and JAX's own rule writes a
gradient in other layouts. This rule transposes instead, and can itself be differentiated.
"""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jax import lax

LAYOUTS = ("NHWC", "HWIO", "NHWC")


class Geometry(NamedTuple):
    """The arguments of `lax.conv_general_dilated`, by their names there."""

    window_strides: tuple[int, ...]
    padding: tuple[tuple[int, ...], ...]
    lhs_dilation: tuple[int, ...] = (1, 1)
    rhs_dilation: tuple[int, ...] = (1, 1)
    feature_group_count: int = 1


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def any_conv(x: jax.Array, kernel: jax.Array, geometry: Geometry) -> jax.Array:
    return lax.conv_general_dilated(x, kernel, dimension_numbers=LAYOUTS, **geometry._asdict())


def _backward(geometry: Geometry, residuals: Any, gradient: jax.Array) -> Any:
    x, kernel = residuals
    strides, padding, x_dilation, kernel_dilation, groups = geometry
    low = np.array(padding)[:, 0]
    overhang = _extent(kernel.shape[:2], kernel_dilation) - 1 - low
    shrinkage = _extent(x.shape[1:3], x_dilation) - _extent(gradient.shape[1:3], strides)

    by_group = kernel[::-1, ::-1].reshape(*kernel.shape[:3], groups, -1)
    flipped = by_group.swapaxes(2, 4).reshape(*kernel.shape[:2], -1, x.shape[-1])
    x_padding = _pairs(overhang, low + shrinkage)
    x_gradient = any_conv(
        gradient, flipped, Geometry(x_dilation, x_padding, strides, kernel_dilation, groups)
    )
    kernel_gradient = lax.conv_general_dilated(
        x.transpose(3, 1, 2, 0),
        gradient.transpose(1, 2, 0, 3),
        *(kernel_dilation, _pairs(low, overhang - shrinkage), x_dilation, strides, LAYOUTS),
        batch_group_count=groups,
    )
    return x_gradient, kernel_gradient.transpose(1, 2, 0, 3)


any_conv.defvjp(lambda x, kernel, geometry: (any_conv(x, kernel, geometry), (x, kernel)), _backward)


def intercept_flax_conv(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
    """For `nn.intercept_methods`: makes each 2-D `nn.Conv` use `any_conv`."""
    module = context.module
    is_2d = type(module) is nn.Conv and np.size(module.kernel_size) == 2
    if is_2d and module.conv_general_dilated is None:
        object.__setattr__(module, "conv_general_dilated", _for_flax)
    return method(*args, **kwargs)


def _for_flax(
    x: jax.Array, kernel: jax.Array, strides: Any, padding: Any, *, lhs_dilation: Any,
    rhs_dilation: Any, feature_group_count: int, **_: Any,
) -> jax.Array:  # fmt: skip
    if isinstance(padding, str):
        window = _extent(kernel.shape[:2], rhs_dilation).tolist()
        padding = lax.padtype_to_pads(x.shape[1:3], window, strides, padding)
    dilations = tuple(lhs_dilation), tuple(rhs_dilation)
    padding = _pairs(*np.transpose(padding))
    return any_conv(x, kernel, Geometry(tuple(strides), padding, *dilations, feature_group_count))


def _extent(sizes: tuple[int, ...], dilation: tuple[int, ...]) -> np.ndarray:
    return (np.array(sizes) - 1) * dilation + 1


def _pairs(before: np.ndarray, after: np.ndarray) -> tuple[tuple[int, int], ...]:
    return tuple(zip(before.tolist(), after.tolist(), strict=True))
