"""The passes of a fan: the edges that leave one node, each with the same chains of stages.

Every array but `shares` has a leading axis over the edges, of length 1 if they all share it.

- `shares`: each image's share in the batch's statistics.
- `weights` and `runs`: [edges, chains]. What belongs to a chain that does not run stays undefined.
- `gradient`: with respect to a stage's normalised output, before its chain's weight.
- `sums`: per channel, that gradient's product with the standardised output, and its plain sum.
- `earlier`: the part of the input's gradient that other chains have found.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from beta_darts_jax.layers.cpu import depthwise
from beta_darts_jax.layers.cpu.handler import PARTS, Part
from beta_darts_jax.layers.cpu.maps import largest, places, route_to_largest
from beta_darts_jax.layers.cpu.moments import MEAN, VARIANCE, combine, measure
from beta_darts_jax.layers.cpu.patterns import (
    add_up,
    channel_runs,
    clear,
    new_sums,
    pixels,
    relu,
    zeros,
)
from beta_darts_jax.layers.cpu.products import matmul
from beta_darts_jax.layers.cpu.tracing import (
    Index,
    Lanes,
    Tensor,
    Value,
    grid,
    if_positive,
    lanes,
    loop,
    rsqrt,
    where_greater,
)
from beta_darts_jax.layers.normalization import EPSILON
from beta_darts_jax.layers.windows import Window

_BAND_PIXELS = 64  # Of a product that sums over pixels, so that both sides stay in the cache.


class Features(NamedTuple):
    """Images, with the normalisation that whoever reads them has yet to apply."""

    values: Any
    moments: Any = None
    scale: Any = None
    bias: Any = None


class Upstream(NamedTuple):
    """What a stage's backward pass starts from."""

    gradient: Any
    sums: Any
    """[edges, chains, 2, channels] at a chain's end; further in, only for its own chain."""
    weights: Any = None
    """At a chain's end."""


class _Channels:
    """One edge's normalisation for a run of channels, held in registers."""

    def __init__(self, features: Features, edge: Index, c: Lanes) -> None:
        own = _own(features.values, edge)
        self.images = features.values[own]
        self.mean: Any = 0.0
        self.inverse_std: Any = 1.0
        if features.moments:
            self.mean = features.moments[own, MEAN, c]
            self.inverse_std = rsqrt(features.moments[own, VARIANCE, c] + EPSILON)
        self.gain = self.inverse_std * (features.scale[own, c] if features.scale else 1.0)
        self.bias = features.bias[own, c] if features.bias else 0.0

    def centred(self, *at: Index | Lanes) -> Value:
        return self.images[at] - self.mean

    def normalized(self, *at: Index | Lanes) -> Value:
        return self.centred(*at) * self.gain + self.bias


def convolve(
    part: Part, shares: Tensor, x: Features, spatial: Tensor | None, pointwise: Tensor,
    runs: Tensor, y: Tensor, moments: Tensor, image_moments: Tensor, *, window: Window, chain: int,
) -> None:  # fmt: skip
    """ReLU, a depthwise convolution if there is one, a pointwise one, and the result's moments."""
    sides = y.shape[2:4]
    active = depthwise.bordered(part, window, x.values.shape[2:])
    middle = part.scratch(*sides, x.values.shape[-1]) if spatial else active[0]
    for n in loop(part.stop, part.start):
        if not x.moments:
            _activate(part, x, 0, n, active[1])
        for edge in _running(runs, chain):
            if x.moments:
                _activate(part, x, edge, n, active[1])
            if spatial:
                depthwise.convolve(part, window, active[0], spatial[edge], middle)
            matmul(part, middle.flat(), pointwise[edge], y[edge, n].flat(), math.prod(sides))
            measure(part, y[edge, n], sides, image_moments[edge, n])
    with part.after_all():
        for edge in _running(runs, chain):
            combine(part, image_moments[edge], shares, moments[edge], y.shape[-1])


def pool(
    part: Part, shares: Tensor, x: Tensor, window_shares: Tensor, y: Tensor,
    moments: Tensor | None, image_moments: Tensor | None, *, window: Window,
) -> None:  # fmt: skip
    """One pool for all edges, and its moments."""
    (whole, inside), is_max = _pool_input(part, window, x), window.kind == "max"
    for n in loop(part.stop, part.start):
        _copy(part, x[0, n], inside)
        for h, w, c in pixels(part, y[0, n]):
            if is_max:
                y[0, n, h, w, c] = largest(window, whole, h, w, c)
            else:
                total, *others = (whole[at] for at in places(window, h, w, c))
                y[0, n, h, w, c] = sum(others, total) * window_shares[0, h, w]
        if image_moments:
            measure(part, y[0, n], y.shape[2:4], image_moments[0, n])
    if moments and image_moments:
        with part.after_all():
            combine(part, image_moments[0], shares, moments[0], x.shape[-1])


def blend(
    part: Part, shares: Tensor, ends: Sequence[Features], weights: Tensor, runs: Tensor, out: Tensor
) -> None:
    """For each edge, the weighted sum of its chains' normalised ends."""
    total = zeros(part, *out.shape[2:]).flat()
    for n in loop(part.stop, part.start):
        for edge in loop(out.length):
            for chain, end in enumerate(ends):
                with if_positive(runs[edge, chain]):
                    for c in channel_runs(part, out):
                        channels, weight = _Channels(_flat(end), edge, c), weights[edge, chain]
                        for at in loop(total.shape[0]):
                            total[at, c] = total[at, c] + channels.normalized(n, at, c) * weight
            _move(part, total, out[edge, n].flat())


def project(
    part: Part, shares: Tensor, gradient: Tensor, ends: Sequence[Features], runs: Tensor,
    sums: Tensor, image_sums: Tensor,
) -> None:  # fmt: skip
    """The `sums` of every chain's end, which are zero where it did not run."""

    def given(_: _Channels, *at: Any) -> Value:
        return gradient[at]

    for n in loop(part.stop, part.start):
        for edge in loop(gradient.length):
            clear(part, image_sums[edge, n])
            for chain, end in enumerate(ends):
                with if_positive(runs[edge, chain]):
                    _project(part, end, edge, n, image_sums[edge, n, chain], given)
    with part.after_all():
        for edge in loop(gradient.length):
            add_up(part, image_sums[edge], part.batch, sums[edge])


def unconvolve(
    part: Part, shares: Tensor, upstream: Upstream, y: Features, x: Features,
    spatial: Tensor | None, transposed: Tensor, runs: Tensor, earlier: Tensor | None,
    x_gradient: Tensor, x_sums: Tensor, image_sums: Tensor, *kernel_gradients: Tensor,
    window: Window, chain: int,
) -> None:  # fmt: skip
    """The backward pass of `convolve`. If `x` has a normalisation, it also finds its `sums`.

    If given, `kernel_gradients` takes that of the pointwise kernel and each part's share of it,
    then the same for the depthwise one.
    """
    sides, x_shape = y.values.shape[2:4], x.values.shape[2:]
    count, of_parts = math.prod(sides), kernel_gradients[1::2]
    y_gradient, pulled = part.scratch(*y.values.shape[2:]), zeros(part, *x_shape)
    if spatial:
        middle_gradient = depthwise.bordered(part, window, (*sides, x_shape[-1]))
    if of_parts:
        active = depthwise.bordered(part, window, x_shape)
        middle = part.scratch(*sides, x_shape[-1]) if spatial else active[0]
    for edge in loop(runs.length):
        for each in of_parts:
            clear(part, each[edge, part.index])

    def through_relu(channels: _Channels, edge: Index, n: Value, *at: Any) -> Value:
        value = where_greater(channels.normalized(n, *at), 0.0, pulled[at], 0.0)
        pulled[at] = 0.0
        x_gradient[edge, n][at] = value + earlier[0, n][at] if earlier else value
        return value

    for n in loop(part.stop, part.start):
        if of_parts and not x.moments:
            _activate(part, x, 0, n, active[1])
        for edge in _running(runs, chain):
            for at, value in _through_normalization(part, shares, upstream, y, chain, edge, n):
                y_gradient[at] = value
            if spatial:
                for h in loop(sides[0]):
                    matmul(part, y_gradient[h], transposed[edge], middle_gradient[1][h], sides[1])
                depthwise.add_input_gradient(
                    part, window, middle_gradient[0], spatial[edge], pulled
                )
            else:
                operands = y_gradient.flat(), transposed[edge], pulled.flat()
                matmul(part, *operands, count, accumulate=True)
            if of_parts:
                own = [each[edge, part.index] for each in of_parts]
                if x.moments:
                    _activate(part, x, edge, n, active[1])
                if spatial:
                    depthwise.convolve(part, window, active[0], spatial[edge], middle)
                    images = active[0], middle_gradient[1]
                    depthwise.add_kernel_gradient(part, window, *images, sides, own[1])
                for band in lanes(count, _BAND_PIXELS):
                    left, right = (each.flat().shifted(band) for each in (middle, y_gradient))
                    matmul(part, left, right, own[0], x_shape[-1], band.width, accumulate=True)
            if x.moments:
                _project(part, x, edge, n, image_sums[edge, n, 0], through_relu)
        if not x.moments:
            for h, w, c in pixels(part, pulled):
                through_relu(_Channels(x, 0, c), 0, n, h, w, c)

    with part.after_all():
        for edge in loop(runs.length):
            if x.moments:
                add_up(part, image_sums[edge], part.batch, x_sums[edge])
            for total, each in zip(kernel_gradients[::2], of_parts, strict=True):
                add_up(part, each[edge], PARTS, total[edge])


def unpool(
    part: Part, shares: Tensor, upstream: Upstream, y: Features, x: Tensor, window_shares: Tensor,
    runs: Tensor, earlier: Tensor | None, x_gradient: Tensor, *, window: Window, chain: int,
) -> None:  # fmt: skip
    """The backward pass of `pool`."""
    y_gradient = zeros(part, *y.values.shape[2:])
    pulled = depthwise.bordered(part, window, x.shape[2:]) if window.size > 1 else [y_gradient] * 2
    if window.kind == "max":
        whole, inside = _pool_input(part, window, x)
    for n in loop(part.stop, part.start):
        for edge in _running(runs, chain):
            for at, value in _through_normalization(part, shares, upstream, y, chain, edge, n):
                y_gradient[at] = y_gradient[at] + value
        if window.kind == "max":
            _copy(part, x[0, n], inside)
        for h, w, c in pixels(part, y_gradient) if window.size > 1 else ():
            given, y_gradient[h, w, c] = y_gradient[h, w, c], 0.0
            if window.kind == "max":
                route_to_largest(window, whole, given, pulled[0], h, w, c)
            else:
                share = given * window_shares[0, h, w]
                for at in places(window, h, w, c):
                    pulled[0][at] = pulled[0][at] + share
        for at in pixels(part, x[0, n]):
            value, pulled[1][at] = pulled[1][at], 0.0
            x_gradient[0, n][at] = value + earlier[0, n][at] if earlier else value


def _running(runs: Tensor, chain: int) -> Iterator[Value]:
    for edge in loop(runs.length):
        with if_positive(runs[edge, chain]):
            yield edge


def _own(tensor: Tensor, edge: Index) -> Value:
    """Where an edge finds its entry."""
    return where_greater(tensor.length, 1, edge, 0)


def _flat(features: Features) -> Features:
    edges, batch, height, width, channels = features.values.shape
    return features._replace(values=features.values.reshape(edges, batch, height * width, channels))


def _activate(part: Part, x: Features, edge: Index, n: Value, out: Tensor) -> None:
    for c in channel_runs(part, out):
        channels = _Channels(x, edge, c)
        for h, w in grid(*x.values.shape[2:4]):
            out[h, w, c] = relu(channels.normalized(n, h, w, c))


def _project(
    part: Part, y: Features, edge: Value, n: Value, sums: Tensor, gradient: Callable[..., Value]
) -> None:
    """One image's `sums`, for `gradient(channels, edge, n, h, w, c)`."""
    for c in channel_runs(part, sums):
        channels, (product, plain) = _Channels(y, edge, c), new_sums(part, c, 2)
        for h, w in grid(*y.values.shape[2:4]):
            g = gradient(channels, edge, n, h, w, c)
            product.add(g * channels.centred(n, h, w, c))
            plain.add(g)
        sums[0, c], sums[1, c] = product.value * channels.inverse_std, plain.value


def _through_normalization(
    part: Part, shares: Tensor, upstream: Upstream, y: Features, chain: int, edge: Value, n: Value
) -> Iterator[tuple[tuple[Value, Value, Lanes], Value]]:
    """Each place of an image with its gradient, gain × (g + slope × centred value + offset)."""
    height, width = y.values.shape[2:4]
    share = shares[n] * (-1 / (height * width))
    sums = upstream.sums[edge, chain if upstream.weights else 0]
    for c in channel_runs(part, y.values):
        channels = _Channels(y, edge, c)
        gain = channels.gain * (upstream.weights[edge, chain] if upstream.weights else 1.0)
        slope, offset = sums[0, c] * share * channels.inverse_std, sums[1, c] * share
        for h, w in grid(height, width):
            g = upstream.gradient[edge, n, h, w, c]
            if y.moments:
                g += channels.centred(n, h, w, c) * slope + offset
            yield (h, w, c), g * gain


def _pool_input(part: Part, window: Window, x: Tensor) -> tuple[Tensor, Tensor]:
    return depthwise.bordered(part, window, x.shape[2:], -math.inf if window.kind == "max" else 0)


def _copy(part: Part, image: Tensor, out: Tensor) -> None:
    for at in pixels(part, image):
        out[at] = image[at]


def _move(part: Part, rows: Tensor, out: Tensor) -> None:
    """Copies, and leaves zeros behind."""
    for row in loop(rows.shape[0]):
        for c in channel_runs(part, rows):
            out[row, c], rows[row, c] = rows[row, c], 0.0
