"""A mixed edge of NAS-Bench-201 as one differentiable operation on the CPU."""

from typing import Any

import jax

from beta_darts_jax.layers.cpu import edge_kernels
from beta_darts_jax.layers.cpu.handler import PARTS
from beta_darts_jax.layers.cpu.launching import launch, static_flag
from beta_darts_jax.layers.cpu.patterns import padded_side
from beta_darts_jax.layers.cpu.products import adjoint
from beta_darts_jax.layers.pooling import window_shares


@jax.custom_vjp
def fused_edge(
    x: jax.Array, kernels: tuple[jax.Array, jax.Array], weights: jax.Array, shares: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The sum of BN(conv1×1(relu x)), BN(conv3×3(relu x)), x and avg_pool(x), times `weights`.

    Args:
        x: Shape [batch, height, width, channels], float32 or float64.
        kernels: Shapes [1, 1, channels, channels] and [3, 3, channels, channels].
        weights: Shape [4].
        shares: Each image's share in the batch statistics, shape [batch].

    Returns:
        The sum; and the two convolutions' means and variances, [2, 2, channels], with no gradient.
    """
    return _forward(x, kernels, weights, shares)[:2]


@jax.jit
def _forward(x: jax.Array, kernels: Any, weights: jax.Array, shares: jax.Array) -> Any:
    batch, height, width, channels = x.shape
    tiled = batch, 2, padded_side(height), padded_side(width), channels
    branches, moments, _ = launch(
        edge_kernels.convolve,
        [x, *kernels, shares],
        [tiled, (2, 2, channels), (batch, 2, 2, channels)],
    )
    (out,) = launch(
        edge_kernels.blend, [x, branches, moments, weights, window_shares(x)], [x.shape]
    )
    return out, moments, branches


def _forward_rule(*primals: Any) -> tuple[Any, Any]:
    values = jax.custom_derivatives.custom_vjp_primal_tree_values(primals)
    out, moments, branches = _forward(*values)
    # The α pass needs no kernel gradients.
    trained = static_flag(any(kernel.perturbed for kernel in primals[1]))
    return (out, moments), (*values, moments, branches, trained)


@jax.jit
def _backward(residuals: Any, gradient: jax.Array) -> Any:
    x, kernels, weights, shares, moments, branches, trained = residuals
    batch, *_, channels = x.shape
    sums, _ = launch(
        edge_kernels.project, [gradient, branches, moments], [(3, channels), (batch, 3, channels)]
    )
    inputs = [gradient, x, branches, moments, sums, weights, shares, window_shares(x)]
    outputs = [x.shape, (4, channels), (batch, 2, channels)]
    if trained.size:
        outputs += [(*parts, *kernel.shape) for parts in ((), (PARTS,)) for kernel in kernels]
    x_gradient, per_channel, _, *adjoints = launch(
        edge_kernels.backpropagate, [*inputs, *map(adjoint, kernels)], outputs
    )
    return x_gradient, tuple(map(adjoint, adjoints[:2])) or None, per_channel.sum(1), None


fused_edge.defvjp(
    _forward_rule,
    lambda residuals, cotangents: _backward(residuals, cotangents[0]),
    symbolic_zeros=True,
)
