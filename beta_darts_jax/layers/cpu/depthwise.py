"""A depthwise convolution of one image inside a kernel, and its two gradients."""

import itertools
import math
from collections.abc import Iterator, Sequence

from beta_darts_jax.layers.cpu.handler import Part
from beta_darts_jax.layers.cpu.patterns import clear, new_sums
from beta_darts_jax.layers.cpu.tracing import Lanes, Tensor, Value, lanes, loop
from beta_darts_jax.layers.windows import Window

_STRIP = 8  # Neighbouring outputs that are made together, so that they share their loads.
_BAND_PIXELS = 64  # Enough to make a kernel's sums worth storing, and few enough for the cache.

Taps = Sequence[tuple[int, int]]
"""Along one side, evenly spaced pairs of a place in the kernel and an offset in the source."""


def bordered(
    part: Part, window: Window, shape: tuple[int, ...], border: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Room for an image within the window's margin, and a view of its inside."""
    (height, width, channels), margin = shape, window.margin
    whole = clear(part, part.scratch(height + 2 * margin, width + 2 * margin, channels), border)
    return whole, whole.shifted(margin, margin)


def convolve(part: Part, window: Window, source: Tensor, kernel: Tensor, out: Tensor) -> None:
    """`source` is bordered."""
    taps = list(enumerate(window.offsets))
    for h, w, c, value in _sums(part, source, kernel, (taps, taps), out.shape[:2], window.stride):
        out[h, w, c] = value


def add_input_gradient(
    part: Part, window: Window, gradient: Tensor, kernel: Tensor, out: Tensor
) -> None:
    """`gradient` is bordered. At stride 2, even and odd places meet different taps."""
    stride, margin = window.stride, window.margin

    def taps(phase: int) -> Taps:
        behind = [divmod(phase + margin - offset, stride) for offset in window.offsets]
        return [(tap, margin + steps) for tap, (steps, rest) in enumerate(behind) if not rest]

    for top, left in itertools.product(filter(taps, range(stride)), repeat=2):
        sides = window.sides(out.shape[0] - top, out.shape[1] - left)
        for h, w, c, value in _sums(part, gradient, kernel, (taps(top), taps(left)), sides, 1):
            at = h * stride + top, w * stride + left, c
            out[at] = out[at] + value


def add_kernel_gradient(
    part: Part,
    window: Window,
    source: Tensor,
    gradient: Tensor,
    sides: tuple[int, ...],
    out: Tensor,
) -> None:
    """`source` is bordered. As many rows of the kernel are summed at once as registers allow."""
    (height, width), size, stride = sides, window.size, window.stride
    rows_at_once = (28 if part.vector_bytes == 64 else 12) // size
    for band in lanes(height, math.ceil(_BAND_PIXELS / width)):
        for c in lanes(out.shape[-1], part.vector_width):
            for first in range(0, size, rows_at_once):
                taps = list(itertools.product(range(size)[first:][:rows_at_once], range(size)))
                sums, here = new_sums(part, c, len(taps)), Lanes(0, c.width)
                for h in loop(band.start + band.width, band.start):
                    for w in loop(width):
                        g, corner = gradient[h, w, c], source.shifted(h * stride, w * stride, c)
                        for (i, j), total in zip(taps, sums, strict=True):
                            total.add(g * corner[window.offsets[i], window.offsets[j], here])
                for (i, j), total in zip(taps, sums, strict=True):
                    out[i, j, c] = out[i, j, c] + total.value


def _sums(
    part: Part, source: Tensor, kernel: Tensor, taps: tuple[Taps, Taps], sides: tuple[int, ...],
    stride: int,
) -> Iterator[tuple[Value, Value | int, Lanes, Value]]:  # fmt: skip
    """Each place of the output, with the sum of its products."""
    (first, *_, last), columns = (taps[0][0], taps[0][-1]), taps[1]
    steps = [
        (end - start) // max(1, len(taps[0]) - 1) for start, end in zip(first, last, strict=True)
    ]
    for h in loop(sides[0]):
        for strip in lanes(sides[1], _STRIP):
            for c in lanes(kernel.shape[-1], part.vector_width):
                sums, here = new_sums(part, c, strip.width), Lanes(0, c.width)
                for row in loop(len(taps[0])):
                    tap_row, offset = (
                        row * step + at for at, step in zip(first, steps, strict=True)
                    )
                    line = source.shifted(h * stride + offset, strip.start * stride, c)
                    factors = {place: kernel[tap_row, tap, c] for tap, place in columns}
                    for place in range(stride * (strip.width - 1) + max(factors) + 1):
                        users = [w for w in range(strip.width) if place - stride * w in factors]
                        value = line[0, place, here] if users else None
                        for w in users:
                            sums[w].add(factors[place - stride * w] * value)
                for w, total in enumerate(sums):
                    yield h, strip.start + w, c, total.value
