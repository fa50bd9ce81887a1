"""The four passes of a fused edge: two forward and two backward.

Each works through the batch an image at a time, so its intermediate arrays stay in the cache.
`branches` holds the outputs of the 1×1 and 3×3 convolutions, [batch, 2, height, width, channels],
with both sides rounded up to whole tiles. `weights` holds those of the skip and the pool.
"""

import itertools
from collections.abc import Iterator

from beta_darts_jax.layers.cpu.launching import Part
from beta_darts_jax.layers.cpu.products import Convolution, matmul, padded_side, zeros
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


def convolve(
    part: Part, x: Tensor, kernel_1x1: Tensor, kernel_3x3: Tensor, branches: Tensor, moments: Tensor
) -> None:
    """Both convolutions of relu(x), with each image's mean and variance per channel."""
    _, height, width, _ = x.shape
    convolution = Convolution(part, kernel_3x3, height, width)
    bordered, active = _bordered(part, x)
    for first, count in _groups(part, convolution.group):
        for slot in loop(count):
            image = x[first + slot]
            for h, w, c in _entries(part, x):
                active[h, w, c] = _relu(image[h, w, c])
            convolution.load(slot, bordered)
            for h in loop(height):
                matmul(part, active[h], kernel_1x1, branches[first + slot, 0, h], width)
        convolution.multiply()
        for slot in loop(count):
            n = first + slot
            convolution.store(slot, branches[n, 1])
            for c in _channels(part, x):
                # Summing distances from one pixel keeps a large mean from swamping the variance.
                origins = [branches[n, branch, height // 2, width // 2, c] for branch in (0, 1)]
                sums, squares = _sums(part, c, 2), _sums(part, c, 2)
                for h, w in grid(height, width):
                    for branch in (0, 1):
                        distance = branches[n, branch, h, w, c] - origins[branch]
                        sums[branch].add(distance)
                        squares[branch].add(distance * distance)
                for branch in (0, 1):
                    shift = sums[branch].value * (1 / (height * width))
                    square = squares[branch].value * (1 / (height * width))
                    moments[n, 0, branch, c] = origins[branch] + shift
                    moments[n, 1, branch, c] = square - shift * shift


def blend(
    part: Part, x: Tensor, branches: Tensor, mean: Tensor, scale: Tensor, weights: Tensor,
    shares: Tensor, out: Tensor,
) -> None:  # fmt: skip
    """The weighted sum of x, its average pool and the two normalised branches."""
    bordered, inner = _bordered(part, x)
    for n in loop(part.stop, part.start):
        for h, w, c in _entries(part, x):
            inner[h, w, c] = x[n, h, w, c]
        for h, w, c in _entries(part, x):
            total = _window_sum(bordered, h, w, c) * (shares[h, w] * weights[1])
            total += inner[h, w, c] * weights[0]
            for branch in (0, 1):
                total += (branches[n, branch, h, w, c] - mean[branch, c]) * scale[branch, c]
            out[n, h, w, c] = total


def project(part: Part, gradient: Tensor, branches: Tensor, mean: Tensor, sums: Tensor) -> None:
    """Per image and channel: the gradient's product with each centred branch, then its sum."""
    _, height, width, _ = gradient.shape
    for n in loop(part.stop, part.start):
        for c in _channels(part, gradient):
            totals = _sums(part, c, 3)
            for h, w in grid(height, width):
                g = gradient[n, h, w, c]
                for branch in (0, 1):
                    totals[branch].add(g * (branches[n, branch, h, w, c] - mean[branch, c]))
                totals[2].add(g)
            for row, total in enumerate(totals):
                sums[n, row, c] = total.value


def backpropagate(
    part: Part, gradient: Tensor, x: Tensor, branches: Tensor, coefficients: Tensor,
    weights: Tensor, shares: Tensor, adjoint_1x1: Tensor, adjoint_3x3: Tensor,
    x_gradient: Tensor, weight_gradients: Tensor, *adjoint_gradients: Tensor,
) -> None:  # fmt: skip
    """The gradients of x and `weights` and, where there is room for them, of the adjoint kernels.

    A branch's own gradient is `coefficients` applied to (gradient, branch, 1).
    """
    _, height, width, channels = x.shape
    convolution = Convolution(part, adjoint_3x3, height, width)
    bordered_3x3, gradient_3x3 = _bordered(part, x)
    bordered_pool, gradient_pool = _bordered(part, x)
    tiled = padded_side(height), padded_side(width), channels
    gradients_1x1 = zeros(part, convolution.group, *tiled)
    active = zeros(part, *tiled)
    pulled = part.scratch(*tiled)
    pixels = tiled[0] * tiled[1]
    if adjoint_gradients:
        convolution.start_gradient()
        total_1x1 = adjoint_gradients[0][part.index]
        for row in loop(channels):
            for c in _channels(part, x):
                total_1x1[row, c] = 0.0

    for first, count in _groups(part, convolution.group):
        for slot in loop(count):
            n = first + slot
            for h, w, c in _entries(part, x):
                g = gradient[n, h, w, c]
                for branch, target in enumerate([gradients_1x1[slot], gradient_3x3]):
                    gain, slope, offset = (coefficients[term, branch, c] for term in range(3))
                    target[h, w, c] = g * gain + (branches[n, branch, h, w, c] * slope + offset)
                if adjoint_gradients:
                    active[h, w, c] = _relu(x[n, h, w, c])
            convolution.load(slot, bordered_3x3)
            if adjoint_gradients:
                convolution.load_cotangent(slot, active)
                operands = gradients_1x1[slot].flat(), active.flat(), total_1x1
                matmul(part, *operands, channels, pixels, accumulate=True)
        convolution.multiply()
        if adjoint_gradients:
            convolution.accumulate_gradient(count)

        for slot in loop(count):
            n = first + slot
            convolution.store(slot, pulled)
            operands = gradients_1x1[slot].flat(), adjoint_1x1, pulled.flat()
            matmul(part, *operands, pixels, accumulate=True)
            for h, w, c in _entries(part, x):
                gradient_pool[h, w, c] = gradient[n, h, w, c] * shares[h, w]
            for c in _channels(part, x):
                totals = _sums(part, c, 2)
                for h, w in grid(height, width):
                    value = x[n, h, w, c]
                    result = where_greater(value, 0.0, pulled[h, w, c], 0.0)
                    paths = gradient[n, h, w, c], _window_sum(bordered_pool, h, w, c)
                    for row, path in enumerate(paths):
                        totals[row].add(path * value)
                        result += path * weights[row]
                    x_gradient[n, h, w, c] = result
                for row, total in enumerate(totals):
                    weight_gradients[n, row, c] = total.value

    if adjoint_gradients:
        convolution.store_gradient(adjoint_gradients[1][part.index])


def _groups(part: Part, size: int) -> Iterator[tuple[Value, Value]]:
    """The first image and the length of each group in this part."""
    for first in loop(part.stop, part.start, size):
        left = part.stop - first
        yield first, where_greater(left, size, size, left)


def _channels(part: Part, images: Tensor) -> Iterator[Lanes]:
    return lanes(images.shape[-1], 4 * part.vector_width)


def _entries(part: Part, images: Tensor) -> Iterator[tuple[Value, Value, Lanes]]:
    for h, w in grid(*images.shape[1:3]):
        for c in _channels(part, images):
            yield h, w, c


def _sums(part: Part, channels: Lanes, count: int) -> list[Sum]:
    return [Sum(part.element, channels.width) for _ in range(count)]


def _bordered(part: Part, images: Tensor) -> tuple[Tensor, Tensor]:
    """Room for one image within a border of zeros, and a view of its inside."""
    _, height, width, channels = images.shape
    bordered = zeros(part, padded_side(height) + 2, padded_side(width) + 2, channels)
    return bordered, bordered.shifted(1, 1)


def _window_sum(bordered: Tensor, h: Value, w: Value, c: Lanes) -> Value:
    corner = bordered.shifted(h, w, c)
    first, *rest = (
        corner[i, j, Lanes(0, c.width)] for i, j in itertools.product(range(3), repeat=2)
    )
    return sum(rest, first)


def _relu(value: Value) -> Value:
    return where_greater(value, 0.0, value, 0.0)
