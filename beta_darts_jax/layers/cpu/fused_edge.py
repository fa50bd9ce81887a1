"""A mixed edge of NAS-Bench-201 as one differentiable operation on the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from beta_darts_jax.layers.cpu import edge_kernels
from beta_darts_jax.layers.cpu.handler import PARTS
from beta_darts_jax.layers.cpu.launching import launch, like, static_flag
from beta_darts_jax.layers.cpu.patterns import padded_side
from beta_darts_jax.layers.cpu.products import adjoint
from beta_darts_jax.layers.pooling import window_shares


@jax.custom_vjp
def fused_edge(
    x: jax.Array,
    kernels: tuple[jax.Array, jax.Array],
    weights: jax.Array,
    shares: jax.Array,
    fixed_moments: jax.Array | None = None,
    runs: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """The sum of BN(conv1×1(relu x)), BN(conv3×3(relu x)), x and avg_pool(x), times `weights`.

    Args:
        x: Shape [batch, height, width, channels].
        kernels: Shapes [1, 1, channels, channels] and [3, 3, channels, channels].
        weights: Those of the four terms, then of any operations that add nothing here.
        shares: Each image's share in the batch statistics, shape [batch].
        fixed_moments: To normalise with in place of the batch's.
        runs: For a `Path`, which one of `weights` is chosen. No other term is computed.

    Returns:
        The sum; and the two convolutions' means and variances, [2, 2, channels], with no gradient.
        Those of a convolution that did not run are undefined.
    """
    return _forward(x, kernels, weights, shares, fixed_moments, runs)[:2]


def _launch(
    kernel: Callable[..., None], runs: jax.Array | None, inputs: list[Any], outputs: list[Any]
) -> Sequence[jax.Array]:
    if runs is None:
        return launch(kernel, inputs, outputs)
    choice = jnp.append(runs[:4], runs[4:].any())
    return launch(edge_kernels.for_one_operation(kernel), [inputs[0], choice, *inputs[1:]], outputs)


@jax.jit
def _forward(x: Any, kernels: Any, weights: Any, shares: Any, fixed_moments: Any, runs: Any) -> Any:
    batch, height, width, channels = x.shape
    tiled = batch, 2, padded_side(height), padded_side(width), channels
    outputs = [like(x, tiled), (2, 2, channels), (batch, 2, 2, channels)]
    branches, moments, _ = _launch(edge_kernels.convolve, runs, [x, *kernels, shares], outputs)
    if fixed_moments is not None:
        moments = fixed_moments
    inputs = [x, branches, moments, weights, window_shares(x)]
    (out,) = _launch(edge_kernels.blend, runs, inputs, [like(x)])
    return out, moments, branches


def _forward_rule(*primals: Any) -> tuple[Any, Any]:
    values = jax.custom_derivatives.custom_vjp_primal_tree_values(primals)
    x, kernels, weights, shares, fixed_moments, runs = values
    out, moments, branches = _forward(*values)
    if fixed_moments is not None:
        shares = jnp.zeros_like(shares)  # No image has a say in the statistics.
    # The α pass needs no kernel gradients.
    trained = static_flag(any(kernel.perturbed for kernel in primals[1]))
    return (out, moments), (x, kernels, weights, shares, runs, moments, branches, trained)


@jax.jit
def _backward(residuals: Any, gradient: jax.Array) -> Any:
    x, kernels, weights, shares, runs, moments, branches, trained = residuals
    batch, *_, channels = x.shape
    outputs: list[Any] = [(3, channels), (batch, 3, channels)]
    sums, _ = _launch(edge_kernels.project, runs, [gradient, branches, moments], outputs)
    inputs = [gradient, x, branches, moments, sums, weights, shares, window_shares(x)]
    outputs = [like(x), (4, channels), (batch, 2, channels)]
    if trained.size:
        outputs += [(*parts, *kernel.shape) for parts in ((), (PARTS,)) for kernel in kernels]
    x_gradient, per_channel, _, *adjoints = _launch(
        edge_kernels.backpropagate, runs, [*inputs, *map(adjoint, kernels)], outputs
    )
    kernel_gradients = [adjoint(each) for each in adjoints[:2]]
    weight_gradient = jnp.pad(per_channel.sum(1), (0, len(weights) - 4))
    if runs is not None:
        kernel_gradients = [jnp.where(runs[b], each, 0) for b, each in enumerate(kernel_gradients)]
        weight_gradient = jnp.where(runs, weight_gradient, sums[2].sum())
    return x_gradient, tuple(kernel_gradients) or None, weight_gradient, None, None, None


fused_edge.defvjp(
    _forward_rule,
    lambda residuals, cotangents: _backward(residuals, cotangents[0]),
    symbolic_zeros=True,
)
