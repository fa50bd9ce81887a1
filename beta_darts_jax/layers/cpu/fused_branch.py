"""`branch` and `blend` as differentiable operations on the CPU."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from beta_darts_jax.layers.cpu import branch_kernels
from beta_darts_jax.layers.cpu.branch_kernels import Maps
from beta_darts_jax.layers.cpu.handler import PARTS
from beta_darts_jax.layers.cpu.launching import launch, like, static_flag
from beta_darts_jax.layers.cpu.maps import Dense3x3, Depthwise, Map, MaxPool, Pointwise
from beta_darts_jax.layers.cpu.products import adjoint
from beta_darts_jax.layers.cpu.reading import SUMS
from beta_darts_jax.layers.pending import Pending
from beta_darts_jax.layers.windows import Window

_BAND_VALUES, _FEWEST_PIXELS = 2**15, 32


def map_for(window: Window, kernel: Any, inputs: int) -> type[Map] | None:
    """None if there is no fused form."""
    if window.kind == "max":
        return MaxPool
    if window.size == window.stride == 1:
        return Pointwise
    if kernel.shape[2:] == (1, inputs):
        return Depthwise
    return Dense3x3 if window == Window("convolution", 3) else None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def fused_branch(maps: Maps, x: Pending, kernels: Sequence[Any], shares: jax.Array) -> list[Any]:
    """For each map, its output and, unless it is a pool, that output's batch moments."""
    return _branch(maps, x, kernels, shares)


@functools.partial(jax.jit, static_argnums=0)
def _branch(maps: Maps, x: Pending, kernels: Sequence[Any], shares: jax.Array) -> list[Any]:
    batch, *sides, inputs = x.values.shape
    widths = [inputs if kernel is None else kernel.shape[3] for kernel in kernels]
    bands = _bands_for(maps, x.values, widths)
    banded, shares = _banded(x, bands), shares.repeat(bands or 1) / (bands or 1)
    ys = [
        like(x.values, (len(shares), *window.sides(*banded.values.shape[1:3]), width))
        for (_, window), width in zip(maps, widths, strict=True)
    ]
    moments = (
        [None if k is None else like(shares, (*n, 2, k.shape[3])) for k in kernels]
        for n in ((), shares.shape)
    )
    kernels = [
        k[:, :, 0] if kind is Depthwise else k for (kind, _), k in zip(maps, kernels, strict=True)
    ]
    ys, found, _ = launch(
        branch_kernels.branch, [shares, banded, kernels], [ys, *moments], maps=maps
    )
    return [
        (y.reshape(batch, *window.sides(*sides), -1), own)
        for (_, window), y, own in zip(maps, ys, found, strict=True)
    ]


def _branch_rule(maps: Maps, *primals: Any) -> tuple[Any, Any]:
    values = custom_vjp_primal_tree_values(primals)
    results = _branch(maps, *values)
    # The α pass needs no kernel gradients.
    trained = static_flag(any(kernel.perturbed for kernel in jax.tree.leaves(primals[1])))
    return results, (*values, results, trained)


def _unbranch_rule(maps: Maps, residuals: Any, upstream: Any) -> Any:
    def dense(leaf: Any) -> jax.Array:
        return jnp.zeros(leaf.shape, leaf.dtype) if isinstance(leaf, SymbolicZero) else leaf

    return _unbranch(maps, *residuals, jax.tree.map(dense, upstream))


@functools.partial(jax.jit, static_argnums=0)
def _unbranch(
    maps: Maps, x: Pending, kernels: Any, shares: Any, results: Any, trained: Any, upstream: Any
) -> Any:
    def turned(kind: type[Map], kernel: Any, *, back: bool = False) -> Any:
        if kernel is None or kind is not Depthwise:
            return kernel if kernel is None else adjoint(kernel)
        return kernel[:, :, None] if back else kernel[:, :, 0]

    bands = _bands_for(maps, x.values, [y.shape[3] for y, _ in results])
    shares, kinds = shares.repeat(bands or 1) / (bands or 1), [kind for kind, _ in maps]
    inputs = [shares, _banded(x, bands), list(map(turned, kinds, kernels))]
    inputs += _banded([results, upstream], bands)
    wanted = inputs[2] if trained.size else [None] * len(maps)
    of_parts = jax.tree.map(lambda kernel: like(kernel, (PARTS, *kernel.shape)), wanted)
    outputs = [
        jax.tree.map(like, inputs[1]),
        _sums_like(x, shares),
        jax.tree.map(like, wanted),
        of_parts,
    ]
    gradient, _, found, _ = launch(branch_kernels.unbranch, inputs, outputs, maps=maps)
    kernel_gradients = list(map(functools.partial(turned, back=True), kinds, found))
    return _reshaped(gradient, x), kernel_gradients, None


fused_branch.defvjp(_branch_rule, _unbranch_rule, symbolic_zeros=True)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def fused_blend(offsets: tuple[int, ...], terms: list[Pending], weights: jax.Array) -> jax.Array:
    """The weighted sum of `terms`, each of which starts at the channel in `offsets`."""
    return _blend(offsets, terms, weights)


@functools.partial(jax.jit, static_argnums=0)
def _blend(offsets: tuple[int, ...], terms: list[Pending], weights: jax.Array) -> jax.Array:
    first = terms[0].values
    width = max(at + term.values.shape[3] for at, term in zip(offsets, terms, strict=True))
    banded = _banded(terms, _bands(first, width))
    out = like(first, (*banded[0].values.shape[:3], width))
    inputs = [jnp.zeros(out.shape[0], weights.dtype), banded, weights]
    (out,) = launch(branch_kernels.blend, inputs, [out], offsets=offsets)
    return out.reshape(*first.shape[:3], width)


@functools.partial(jax.jit, static_argnums=0)
def _unblend(offsets: tuple[int, ...], residuals: Any, upstream: jax.Array) -> Any:
    (terms, weights), width = residuals, upstream.shape[3]
    bands = _bands(upstream, width)
    banded, upstream = _banded((terms, upstream), bands)
    inputs = [jnp.zeros(len(upstream), weights.dtype), banded, weights, upstream]
    sums = [_sums_like(term, weights) for term in terms]
    outputs = [jax.tree.map(like, banded), sums, like(weights, (len(terms), width))]
    gradients, _, by_channel = launch(branch_kernels.unblend, inputs, outputs, offsets=offsets)
    return _reshaped(gradients, terms), by_channel.sum(1)


fused_blend.defvjp(lambda offsets, *values: (_blend(offsets, *values), values), _unblend)


def _bands_for(maps: Maps, images: jax.Array, widths: Sequence[int]) -> int:
    """0 unless no pixel needs its neighbours."""
    is_pointwise = all(kind is Pointwise for kind, _ in maps)
    return _bands(images, max(images.shape[3], *widths)) if is_pointwise else 0


def _bands(images: jax.Array, channels: int) -> int:
    """How many bands of pixels, which then pass for images, make each fit in the cache."""
    count = images.shape[1] * images.shape[2]
    even = [n for n in range(1, max(1, count // _FEWEST_PIXELS) + 1) if count % n == 0]
    return next((n for n in even if count // n * channels <= _BAND_VALUES), even[-1])


def _banded(tree: Any, bands: int) -> Any:
    def cut(leaf: jax.Array) -> jax.Array:
        is_images = bands and leaf.ndim == 4
        return leaf.reshape(len(leaf) * bands, 1, -1, leaf.shape[3]) if is_images else leaf

    return jax.tree.map(cut, tree)


def _reshaped(tree: Any, model: Any) -> Any:
    return jax.tree.map(lambda leaf, other: leaf.reshape(other.shape), tree, model)


def _sums_like(x: Pending, model: jax.Array) -> jax.ShapeDtypeStruct:
    return like(model, (PARTS, SUMS, x.values.shape[3]))
