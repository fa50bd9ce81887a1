"""A mixed edge of NAS-Bench-201 as one differentiable operation on the CPU."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import CustomVJPPrimal

from beta_darts_jax.layers.convolution import adjoint
from beta_darts_jax.layers.cpu import edge_kernels
from beta_darts_jax.layers.cpu.launching import PARTS, launch
from beta_darts_jax.layers.cpu.products import padded_side
from beta_darts_jax.layers.normalization import EPSILON, Moments
from beta_darts_jax.layers.pooling import window_shares


@jax.custom_vjp
def fused_edge(
    x: jax.Array, kernel_1x1: jax.Array, kernel_3x3: jax.Array, weights: jax.Array
) -> tuple[jax.Array, Moments]:
    """The sum of BN(conv1×1(relu x)), BN(conv3×3(relu x)), x and avg_pool(x), times `weights`.

    Args:
        x: Shape [batch, height, width, channels], float32 or float64.
        kernel_1x1: Shape [1, 1, channels, channels].
        kernel_3x3: Shape [3, 3, channels, channels].
        weights: Shape [4].

    Returns:
        The sum, and the batch statistics of the two convolutions, which carry no gradient.
    """
    return _forward(x, kernel_1x1, kernel_3x3, weights)[:2]


@jax.jit
def _forward(
    x: jax.Array, kernel_1x1: jax.Array, kernel_3x3: jax.Array, weights: jax.Array
) -> tuple[jax.Array, Moments, jax.Array]:
    batch, height, width, channels = x.shape
    branches, per_image = launch(
        edge_kernels.convolve,
        [x, kernel_1x1[0, 0], kernel_3x3],
        [(batch, 2, padded_side(height), padded_side(width), channels), (batch, 2, 2, channels)],
    )
    means, variances = per_image[:, 0], per_image[:, 1]
    moments = Moments(means.mean(0), variances.mean(0) + means.var(0))
    scale = weights[:2, None] * jax.lax.rsqrt(moments.variance + EPSILON)
    inputs = [x, branches, moments.mean, scale, weights[2:], window_shares(x)]
    (out,) = launch(edge_kernels.blend, inputs, [x.shape])
    return out, moments, branches


def _forward_rule(*primals: CustomVJPPrimal) -> tuple[Any, Any]:
    values = [primal.value for primal in primals]
    out, moments, branches = _forward(*values)
    # The α pass needs no kernel gradients. Only a residual's structure can carry that fact.
    trained = () if primals[1].perturbed or primals[2].perturbed else None
    return (out, moments), (*values, moments, branches, trained)


@jax.jit
def _backward(residuals: Any, gradient: jax.Array) -> tuple[jax.Array | None, ...]:
    x, kernel_1x1, kernel_3x3, weights, (mean, variance), branches, trained = residuals
    batch, height, width, channels = x.shape
    (sums,) = launch(edge_kernels.project, [gradient, branches, mean], [(batch, 3, channels)])
    sums = sums.sum(0)
    inverse_std = jax.lax.rsqrt(variance + EPSILON)
    projections = sums[:2] * inverse_std

    # Batch normalisation's gradient, as gain × gradient + slope × branch + offset.
    count = batch * height * width
    gain = weights[:2, None] * inverse_std
    slope = -gain * inverse_std * projections / count
    offset = -gain * sums[2:] / count - slope * mean

    adjoints = [adjoint(kernel_1x1)[0, 0], adjoint(kernel_3x3)]
    coefficients = jnp.stack([gain, slope, offset])
    inputs = [gradient, x, branches, coefficients, weights[2:], window_shares(x), *adjoints]
    outputs = [x.shape, (batch, 2, channels)]
    if trained is not None:
        outputs += [(PARTS, *kernel.shape) for kernel in adjoints]
    x_gradient, per_image, *per_part = launch(edge_kernels.backpropagate, inputs, outputs)

    weight_gradient = jnp.concatenate([projections, per_image.sum(0)]).sum(1)
    if trained is None:
        return x_gradient, None, None, weight_gradient
    gradient_1x1, gradient_3x3 = (parts.sum(0) for parts in per_part)
    return x_gradient, adjoint(gradient_1x1[None, None]), adjoint(gradient_3x3), weight_gradient


fused_edge.defvjp(
    _forward_rule,
    lambda residuals, cotangents: _backward(residuals, cotangents[0]),
    symbolic_zeros=True,
)
