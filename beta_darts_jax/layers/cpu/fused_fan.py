"""The edges that leave one node, as one differentiable operation on the CPU."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from beta_darts_jax.layers.cpu import fan_kernels, launching
from beta_darts_jax.layers.cpu.fan_kernels import Features, Upstream
from beta_darts_jax.layers.cpu.handler import PARTS
from beta_darts_jax.layers.cpu.launching import like, static_flag
from beta_darts_jax.layers.pooling import window_shares
from beta_darts_jax.layers.windows import Window

launch = functools.partial(launching.launch, any_length=True)
_BAND_VALUES = 2**14

Chains = tuple[tuple[Window, ...], ...]
"""Each is one pool, or convolutions in a row."""


class StageArrays(NamedTuple):
    """What one stage holds for each edge. A pool has no kernels, and all edges share the rest."""

    depthwise: Any = None
    """[edges, size, size, channels], unless the window's size is 1."""
    pointwise: Any = None
    """[edges, channels, outputs]."""
    moments: Any = None
    """The running ones, [edges, 2, outputs]; None for a stage that does not normalise."""
    scale: Any = None
    bias: Any = None


def fused_fan(
    chains: Chains,
    training: bool,
    x: jax.Array,
    arrays: list[list[StageArrays]],
    weights: jax.Array,
    runs: jax.Array,
    shares: jax.Array,
) -> tuple[jax.Array, Any]:
    """For each edge, the weighted sum of its chains, [edges, batch, height, width, outputs].

    A convolution's stage is ReLU, depthwise, pointwise and batch normalisation. Also returns the
    moments of each stage that normalises, with no gradient.

    Args:
        training: Normalise with the batch's moments, not with the running ones.
        weights: [edges, chains].
        runs: Of the same shape: 1 for a chain to compute, and 0 for one to leave out.
        shares: Each image's share in the batch statistics.
    """
    if any(window.size > 1 for windows in chains for window in windows):
        return _fan(chains, training, x, arrays, weights, runs, shares)
    # No pixel needs its neighbours, so bands that fit in the cache can pass for images.
    batch, height, width, channels = x.shape
    bands = math.gcd(height, 1 << (height * width * channels // _BAND_VALUES).bit_length())
    x, shares = x.reshape(batch * bands, -1, width, channels), shares.repeat(bands) / bands
    out, moments = _fan(chains, training, x, arrays, weights, runs, shares)
    return out.reshape(len(out), batch, height, width, -1), moments


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _fan(
    chains: Chains, training: bool, x: Any, arrays: Any, weights: Any, runs: Any, shares: Any
) -> tuple[jax.Array, Any]:
    return _forward(chains, training, x, arrays, weights, runs, shares)[:2]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _forward(
    chains: Chains, training: bool, x: Any, arrays: Any, weights: Any, runs: Any, shares: Any
) -> Any:
    found, source = [], Features(x[None])
    for chain, stages in enumerate(zip(chains, arrays, strict=True)):
        features = [source]
        for window, stage in zip(*stages, strict=True):
            y, moments = _run_stage(window, chain, features[-1], stage, runs, shares)
            features.append(Features(y, moments if training else stage.moments, *stage[3:]))
        found.append(features[1:])
    ends = [features[-1] for features in found]
    shape = len(weights), *ends[0].values.shape[1:]
    (out,) = launch(fan_kernels.blend, [shares, ends, weights, runs], [like(x, shape)])
    return out, [[each.moments for each in features] for features in found], found


def _run_stage(
    window: Window, chain: int, x: Features, stage: StageArrays, runs: Any, shares: Any
) -> tuple[jax.Array, Any]:
    _, batch, *sides, channels = x.values.shape
    edges, _, outputs = (1, 1, channels) if stage.pointwise is None else stage.pointwise.shape
    y = like(x.values, (edges, batch, *window.sides(*sides), outputs))
    moments = (
        [None] * 2 if stage.moments is None else [(edges, *n, 2, outputs) for n in ((), (batch,))]
    )
    if window.kind == "convolution":
        inputs = [shares, x, stage.depthwise, stage.pointwise, runs]
        results = launch(fan_kernels.convolve, inputs, [y, *moments], window=window, chain=chain)
        return results[0], results[1]
    if window.size == 1 and stage.moments is None:
        return x.values, None
    inputs = [shares, x.values, window_shares(x.values[0], window)[None]]
    pooled, measured, _ = launch(fan_kernels.pool, inputs, [y, *moments], window=window)
    return pooled, measured


def _forward_rule(chains: Chains, training: bool, *primals: Any) -> tuple[Any, Any]:
    values = jax.custom_derivatives.custom_vjp_primal_tree_values(primals)
    out, moments, found = _forward(chains, training, *values)
    # The α pass needs no kernel gradients.
    trained = static_flag(any(leaf.perturbed for leaf in jax.tree.leaves(primals[1])))
    return (out, moments), (*values, found, trained)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _backward(chains: Chains, training: bool, residuals: Any, gradient: jax.Array) -> Any:
    x, arrays, weights, runs, shares, found, trained = residuals
    if not training:
        shares = jnp.zeros_like(shares)  # No image has a say in the statistics.
    (edges, batch, *_, outputs), ends = gradient.shape, [features[-1] for features in found]
    shapes = [(edges, *n, len(chains), 2, outputs) for n in ((), (batch,))]
    sums, _ = launch(fan_kernels.project, [shares, gradient, ends, runs], shapes)

    x_gradient: Any = None
    array_gradients = []
    for chain, windows in enumerate(chains):
        features, upstream = [Features(x[None]), *found[chain]], Upstream(gradient, sums, weights)
        gradients: list[StageArrays] = []
        for depth, window in reversed(list(enumerate(windows))):
            stage, earlier = arrays[chain][depth], None if depth else x_gradient
            affine = _affine_gradients(stage, upstream, chain)
            upstream, kernels = _pull_stage(
                window, chain, upstream, features[depth], features[depth + 1], stage, runs, shares,
                earlier, bool(trained.size),
            )  # fmt: skip
            gradients.insert(0, StageArrays(**kernels, **affine))
        x_gradient = upstream.gradient
        array_gradients.append(gradients)

    weight_gradient = sums[:, :, 0].sum(-1)
    for chain, end in enumerate(ends):
        if end.scale is not None:
            terms = end.scale * sums[:, chain, 0] + end.bias * sums[:, chain, 1]
            weight_gradient = weight_gradient.at[:, chain].set(terms.sum(-1))
    return upstream.gradient[0], array_gradients, weight_gradient, None, None


def _affine_gradients(stage: StageArrays, upstream: Upstream, chain: int) -> dict[str, jax.Array]:
    """Those of the scale and bias, which only a fan of one edge has."""
    if stage.scale is None:
        return {}
    sums = upstream.sums[:, 0]
    if upstream.weights is not None:
        sums = upstream.sums[:, chain] * upstream.weights[:, chain, None, None]
    return {"scale": sums[:, 0], "bias": sums[:, 1]}


def _pull_stage(
    window: Window, chain: int, upstream: Upstream, x: Features, y: Features, stage: StageArrays,
    runs: Any, shares: Any, earlier: Any, trained: bool,
) -> tuple[Upstream, dict[str, jax.Array]]:  # fmt: skip
    """The gradients of a stage's input and of its kernels."""
    options: dict[str, Any] = {"window": window, "chain": chain}
    if window.kind != "convolution":
        pool_shares = window_shares(x.values[0], window)[None]
        inputs = [shares, upstream, y, x.values, pool_shares, runs, earlier]
        (x_gradient,) = launch(fan_kernels.unpool, inputs, [like(x.values)], **options)
        return Upstream(x_gradient, None), {}

    edges, batch, *_, channels = x.values.shape
    sums = (
        [(edges, *n, 1, 2, channels) for n in ((), (batch,))]
        if x.moments is not None
        else [None] * 2
    )
    kernels = {"pointwise": stage.pointwise, "depthwise": stage.depthwise}
    wanted = {name: kernel for name, kernel in kernels.items() if trained and kernel is not None}
    shapes = [(len(k), *parts, *k.shape[1:]) for k in wanted.values() for parts in ((), (PARTS,))]
    inputs = [shares, upstream, y, x, stage.depthwise, stage.pointwise.mT, runs, earlier]
    x_gradient, x_sums, _, *found = launch(
        fan_kernels.unconvolve, inputs, [like(x.values), *sums, *shapes], **options
    )
    return Upstream(x_gradient, x_sums), dict(zip(wanted, found[::2], strict=True))


_fan.defvjp(
    _forward_rule,
    lambda chains, training, residuals, pair: _backward(chains, training, residuals, pair[0]),
    symbolic_zeros=True,
)
