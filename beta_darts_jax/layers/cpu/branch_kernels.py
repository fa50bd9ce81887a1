"""The passes of networks that normalise and activate after each convolution.

`branch` applies several maps to one `Pending` input, and `blend` sums several of those. Each
backward pass treats the input's moments as inputs of their own; the pass that measured them then
takes their gradient back to the images.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax

from beta_darts_jax.layers.cpu.handler import PARTS, Part
from beta_darts_jax.layers.cpu.maps import Map
from beta_darts_jax.layers.cpu.moments import MEAN, VARIANCE, combine, measure
from beta_darts_jax.layers.cpu.patterns import add_up, channel_runs, clear, zeros
from beta_darts_jax.layers.cpu.reading import Reader, rows
from beta_darts_jax.layers.cpu.tracing import Lanes, Tensor, Value, loop
from beta_darts_jax.layers.pending import Pending
from beta_darts_jax.layers.windows import Window

Maps = tuple[tuple[type[Map], Window], ...]
Tensors = Sequence[Any]
"""One for each map; None where a pool has no such thing."""


def branch(
    part: Part, shares: Tensor, x: Pending, kernels: Tensors, ys: Tensors, moments: Tensors,
    image_moments: Tensors, *, maps: Maps, bands: int,
) -> None:  # fmt: skip
    x, ys = _banded((x, ys), bands)
    reader = Reader(part, x)
    made = [
        kind(part, window, kernel, x.values, y)
        for (kind, window), kernel, y in zip(maps, kernels, ys, strict=True)
    ]
    sources = _sources(made)
    for n in loop(part.stop, part.start):
        for source in sources:
            reader.copy(n, source)
        for each, y, own in zip(made, ys, image_moments, strict=True):
            each.forward(y[n])
            if own:
                measure(part, y[n], y.shape[1:3], own[n])
    with part.after_all():
        for of_images, own in zip(image_moments, moments, strict=True):
            if own:
                combine(part, of_images, shares, own, own.shape[-1])


def unbranch(
    part: Part, shares: Tensor, x: Pending, kernels: Tensors, results: Tensors, upstream: Tensors,
    x_gradient: Pending, part_sums: Tensor, kernel_gradients: Tensors, of_parts: Tensors,
    *, maps: Maps, bands: int,
) -> None:  # fmt: skip
    """`results` holds each map's output and moments, and `upstream` their gradients."""
    x, results, upstream, x_gradient = _banded((x, results, upstream, x_gradient), bands)
    reader, pulled = Reader(part, x), zeros(part, *x.values.shape[1:])
    reader.start_gradient(part_sums)
    made = [
        kind(
            part,
            window,
            kernel,
            x.values,
            y,
            own and clear(part, own[part.index]),
            is_backward=True,
        )
        for (kind, window), kernel, (y, _), own in zip(
            maps, kernels, results, of_parts, strict=True
        )
    ]
    sources = _sources(made)

    def take(*at: Any) -> Value:
        value, pulled[at] = pulled[at], 0.0
        return value

    for n in loop(part.stop, part.start):
        for source in sources:
            reader.copy(n, source)
        for each, result, gradients in zip(made, results, upstream, strict=True):
            _through_moments(part, shares[n], n, *result, *gradients, out=each.cotangent[1])
            each.backward(pulled)
        reader.pull(n, take, x_gradient.values)
    for each in made:
        each.finish()
    with part.after_all():
        reader.finish_gradient(x_gradient)
        for total, own in zip(kernel_gradients, of_parts, strict=True):
            if total:
                add_up(part, own, PARTS, total)


def blend(
    part: Part, _: Tensor, terms: Sequence[Pending], weights: Tensor, out: Tensor,
    *, offsets: tuple[int, ...], bands: int,
) -> None:  # fmt: skip
    """Each term is added to the channels from its offset on."""
    terms, out = _banded((terms, out), bands)
    readers = [Reader(part, term) for term in terms]
    spans = [range(at, at + each.channels) for at, each in zip(offsets, readers, strict=True)]
    cuts = sorted({end for span in spans for end in (span.start, span.stop)})
    for n in loop(part.stop, part.start):
        for first, stop in itertools.pairwise(cuts):
            inside = [index for index, span in enumerate(spans) if first in span]
            for h, c in rows(part, out.shape[1], stop - first):
                lines = [readers[i].row(n, h, _moved(c, first - offsets[i])) for i in inside]
                factors = [weights[index] for index in inside]
                for w in loop(out.shape[2]):
                    total, *others = (line(w) * f for line, f in zip(lines, factors, strict=True))
                    out[n, h, w, _moved(c, first)] = sum(others, total)


def unblend(
    part: Part, _: Tensor, terms: Sequence[Pending], weights: Tensor, upstream: Tensor,
    gradients: Sequence[Pending], part_sums: Tensors, weight_gradient: Tensor,
    *, offsets: tuple[int, ...], bands: int,
) -> None:  # fmt: skip
    """That of the weights is left by channel, [terms, channels]."""
    terms, upstream, gradients = _banded((terms, upstream, gradients), bands)
    readers = [Reader(part, term) for term in terms]
    for reader, sums in zip(readers, part_sums, strict=True):
        reader.start_gradient(sums)
    for n in loop(part.stop, part.start):
        for index, reader in enumerate(readers):
            own = upstream.shifted(n, 0, 0, offsets[index])[0]
            reader.pull(n, lambda *at, own=own: own[at], gradients[index].values, weights[index])
    with part.after_all():
        clear(part, weight_gradient)
        for index, reader in enumerate(readers):
            sums = reader.finish_gradient(gradients[index], weights[index])
            for c in channel_runs(part, sums):
                weight_gradient[index, c] = sums[2, c]


def _banded(tensors: Any, bands: int) -> Any:
    """Each image as so many of one row. XLA would copy it for such a reshape."""

    def cut(tensor: Tensor) -> Tensor:
        if not bands or len(tensor.shape) < 4:
            return tensor
        batch, height, width, channels = tensor.shape
        return tensor.reshape(batch * bands, 1, height * width // bands, channels)

    return jax.tree.map(cut, tensors)


def _sources(maps: Sequence[Map]) -> list[Tensor]:
    """Gives each map room for its input, which those of a kind share; returns what to fill."""
    rooms: dict[Any, tuple[Tensor, Tensor]] = {}
    for each in (each for each in maps if each.reads_source):
        if (kind := (type(each), each.window)) not in rooms:
            rooms[kind] = each.new_source()
        each.source = rooms[kind]
    return [inside for _, inside in rooms.values()]


def _through_moments(
    part: Part, share: Value, n: Value, y: Tensor, moments: Any, gradient: Tensor,
    of_moments: Any, *, out: Tensor,
) -> None:  # fmt: skip
    """One image's whole gradient: its own, plus what reaches it through the batch's moments."""
    _, height, width, channels = y.shape
    share *= 1 / (height * width)
    for h, c in rows(part, height, channels):
        if moments:
            mean, offset = moments[MEAN, c], of_moments[MEAN, c] * share
            slope = of_moments[VARIANCE, c] * (share * 2.0)
        for w in loop(width):
            own = gradient[n, h, w, c]
            out[h, w, c] = own + ((y[n, h, w, c] - mean) * slope + offset) if moments else own


def _moved(c: Lanes, offset: int) -> Lanes:
    return Lanes(c.start + offset, c.width)
