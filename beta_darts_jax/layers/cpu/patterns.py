"""Loops and working arrays that several kernels share."""

import math
from collections.abc import Iterator

from beta_darts_jax.layers.cpu.handler import Part
from beta_darts_jax.layers.cpu.tracing import (
    Lanes,
    Sum,
    Tensor,
    Value,
    grid,
    lanes,
    loop,
    where_greater,
)

TILE = 4
"""The side of the square of outputs that a convolution makes at once."""


def padded_side(side: int) -> int:
    """`side` rounded up to whole tiles."""
    return TILE * math.ceil(side / TILE)


def image_groups(part: Part, size: int) -> Iterator[tuple[Value, Value]]:
    """The first image and the length of each group in this part."""
    for first in loop(part.stop, part.start, size):
        left = part.stop - first
        yield first, where_greater(left, size, size, left)


def channel_runs(part: Part, tensor: Tensor) -> Iterator[Lanes]:
    return lanes(tensor.shape[-1], 4 * part.vector_width)


def new_sums(part: Part, channels: Lanes, count: int) -> list[Sum]:
    return [Sum(part.element, channels.width) for _ in range(count)]


def clear(part: Part, tensor: Tensor, value: float = 0.0) -> Tensor:
    rows = tensor.flat()
    for row in loop(rows.shape[0]):
        for c in channel_runs(part, rows):
            rows[row, c] = value
    return tensor


def zeros(part: Part, *shape: int) -> Tensor:
    return clear(part, part.scratch(*shape))


def bordered_image(part: Part, height: int, width: int, channels: int) -> tuple[Tensor, Tensor]:
    """Room for one image within a border of zeros, and a view of its inside."""
    bordered = zeros(part, padded_side(height) + 2, padded_side(width) + 2, channels)
    return bordered, bordered.shifted(1, 1)


def pixels(
    part: Part, image: Tensor, shape: tuple[int, ...] = ()
) -> Iterator[tuple[Value, Value, Lanes]]:
    """Every place of an image, in the order of memory. A view of an inside needs its `shape`."""
    for h, w in grid(*(shape or image.shape)[:2]):
        for c in channel_runs(part, image):
            yield h, w, c


def relu(value: Value) -> Value:
    return where_greater(value, 0.0, value, 0.0)


def add_up(part: Part, terms: Tensor, count: int, out: Tensor) -> None:
    """Sums the first `count` entries of the leading axis, always in the same order."""
    for row in loop(terms[0].flat().shape[0]):
        for c in channel_runs(part, terms):
            (total,) = new_sums(part, c, 1)
            for n in loop(count):
                total.add(terms[n].flat()[row, c])
            out.flat()[row, c] = total.value
