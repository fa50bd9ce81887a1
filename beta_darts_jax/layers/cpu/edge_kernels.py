"""The four passes of a fused edge: two forward and two backward.

Each works through the batch an image at a time, so its intermediate arrays stay in the cache.

- `branches`: the outputs of the 1×1 and the 3×3 convolution, [batch, 2, height, width, channels],
  with both sides rounded up to whole tiles.
- `moments`: their means, then their variances, [2, 2, channels].
- `weights`: those of the two branches, the skip and the pool.
- `image_shares`: each image's share in the batch's statistics.
- `pool_shares`: one over the size of each pixel's window.
"""

import itertools

from beta_darts_jax.layers.cpu.handler import PARTS, Part
from beta_darts_jax.layers.cpu.patterns import (
    add_up,
    bordered_image,
    channel_runs,
    clear,
    image_groups,
    new_sums,
    padded_side,
    zeros,
)
from beta_darts_jax.layers.cpu.products import Convolution, matmul
from beta_darts_jax.layers.cpu.tracing import (
    Lanes,
    Tensor,
    Value,
    grid,
    loop,
    rsqrt,
    where_greater,
)
from beta_darts_jax.layers.normalization import EPSILON

_BRANCHES = _1X1, _3X3 = 0, 1
_SKIP, _POOL = 2, 3
_MEAN, _VARIANCE = 0, 1


def convolve(
    part: Part, x: Tensor, kernel_1x1: Tensor, kernel_3x3: Tensor, image_shares: Tensor,
    branches: Tensor, moments: Tensor, image_moments: Tensor,
) -> None:  # fmt: skip
    """Both convolutions of relu(x), and their moments."""
    _, height, width, _ = x.shape
    convolution = Convolution(part, kernel_3x3, height, width)
    bordered, active = bordered_image(part, *x.shape[1:])
    for first, count in image_groups(part, convolution.group):
        for slot in loop(count):
            for c in channel_runs(part, x):
                for h, w in grid(height, width):
                    active[h, w, c] = _relu(x[first + slot, h, w, c])
            convolution.load(slot, bordered)
            for h in loop(height):
                matmul(part, active[h], kernel_1x1[0, 0], branches[first + slot, _1X1, h], width)
        convolution.multiply()
        for slot in loop(count):
            convolution.store(slot, branches[first + slot, _3X3])
            _measure(part, branches[first + slot], height, width, image_moments[first + slot])

    with part.after_all():
        for branch in loop(2):
            for c in channel_runs(part, x):
                mean, variance = new_sums(part, c, 2)
                for n in loop(part.batch):
                    mean.add(image_moments[n, _MEAN, branch, c] * image_shares[n])
                for n in loop(part.batch):
                    distance = image_moments[n, _MEAN, branch, c] - mean.value
                    within = image_moments[n, _VARIANCE, branch, c]
                    variance.add((within + distance * distance) * image_shares[n])
                moments[_MEAN, branch, c] = mean.value
                moments[_VARIANCE, branch, c] = variance.value


def blend(
    part: Part, x: Tensor, branches: Tensor, moments: Tensor, weights: Tensor, pool_shares: Tensor,
    out: Tensor,
) -> None:  # fmt: skip
    """The weighted sum of the two normalised branches, x and its average pool."""
    _, height, width, _ = x.shape
    bordered, inner = bordered_image(part, *x.shape[1:])
    for n in loop(part.stop, part.start):
        for c in channel_runs(part, x):
            for h, w in grid(height, width):
                inner[h, w, c] = x[n, h, w, c]
            scales = [_inverse_std(moments, b, c) * weights[b] for b in _BRANCHES]
            for h, w in grid(height, width):
                total = _window_sum(bordered, h, w, c) * (pool_shares[h, w] * weights[_POOL])
                total += inner[h, w, c] * weights[_SKIP]
                for b in _BRANCHES:
                    total += (branches[n, b, h, w, c] - moments[_MEAN, b, c]) * scales[b]
                out[n, h, w, c] = total


def project(
    part: Part,
    gradient: Tensor,
    branches: Tensor,
    moments: Tensor,
    sums: Tensor,
    image_sums: Tensor,
) -> None:
    """Per channel, the gradient's product with each normalised branch, and then its plain sum."""
    _, height, width, _ = gradient.shape
    for n in loop(part.stop, part.start):
        for c in channel_runs(part, gradient):
            *products, plain = new_sums(part, c, 3)
            for h, w in grid(height, width):
                g = gradient[n, h, w, c]
                plain.add(g)
                for b in _BRANCHES:
                    products[b].add(g * (branches[n, b, h, w, c] - moments[_MEAN, b, c]))
            for b in _BRANCHES:
                image_sums[n, b, c] = products[b].value * _inverse_std(moments, b, c)
            image_sums[n, 2, c] = plain.value
    with part.after_all():
        add_up(part, image_sums, part.batch, sums)


def backpropagate(
    part: Part, gradient: Tensor, x: Tensor, branches: Tensor, moments: Tensor, sums: Tensor,
    weights: Tensor, image_shares: Tensor, pool_shares: Tensor, adjoint_1x1: Tensor,
    adjoint_3x3: Tensor, x_gradient: Tensor, weight_gradient: Tensor, image_products: Tensor,
    *kernel_gradients: Tensor,
) -> None:  # fmt: skip
    """The gradients of x and `weights`.

    If given, `kernel_gradients` takes those of the two adjoints, then each part's share of them.
    """
    _, height, width, channels = x.shape
    tiled = padded_side(height), padded_side(width), channels
    pixels = tiled[0] * tiled[1]
    convolution = Convolution(part, adjoint_3x3, height, width)
    bordered_3x3, gradient_3x3 = bordered_image(part, *x.shape[1:])
    bordered_pool, gradient_pool = bordered_image(part, *x.shape[1:])
    gradients_1x1, pulled = zeros(part, convolution.group, *tiled), part.scratch(*tiled)
    if kernel_gradients:
        active = zeros(part, *tiled)
        own_1x1, own_3x3 = (shares[part.index] for shares in kernel_gradients[2:])
        clear(part, own_1x1)
        convolution.start_gradient()

    for first, count in image_groups(part, convolution.group):
        for slot in loop(count):
            n = first + slot
            share = image_shares[n] * (-1 / (height * width))
            for c in channel_runs(part, x):
                # Batch normalisation's gradient is gain × (g + slope × centred branch + offset).
                inverse_stds = [_inverse_std(moments, b, c) for b in _BRANCHES]
                gains = [inverse_stds[b] * weights[b] for b in _BRANCHES]
                slopes = [inverse_stds[b] * sums[b, c] * share for b in _BRANCHES]
                offset = sums[2, c] * share
                for h, w in grid(height, width):
                    g = gradient[n, h, w, c] + offset
                    for b, target in enumerate([gradients_1x1[slot], gradient_3x3]):
                        centred = branches[n, b, h, w, c] - moments[_MEAN, b, c]
                        target[h, w, c] = gains[b] * (g + slopes[b] * centred)
                    if kernel_gradients:
                        active[h, w, c] = _relu(x[n, h, w, c])
            convolution.load(slot, bordered_3x3)
            if kernel_gradients:
                convolution.load_cotangent(slot, active)
                operands = gradients_1x1[slot].flat(), active.flat(), own_1x1.flat()
                matmul(part, *operands, channels, pixels, accumulate=True)
        convolution.multiply()
        if kernel_gradients:
            convolution.accumulate_gradient(count)

        for slot in loop(count):
            n = first + slot
            convolution.store(slot, pulled)
            operands = gradients_1x1[slot].flat(), adjoint_1x1.flat(), pulled.flat()
            matmul(part, *operands, pixels, accumulate=True)
            for c in channel_runs(part, x):
                for h, w in grid(height, width):
                    gradient_pool[h, w, c] = gradient[n, h, w, c] * pool_shares[h, w]
                products = new_sums(part, c, 2)
                for h, w in grid(height, width):
                    value = x[n, h, w, c]
                    total = where_greater(value, 0.0, pulled[h, w, c], 0.0)
                    paths = gradient[n, h, w, c], _window_sum(bordered_pool, h, w, c)
                    for path, product, row in zip(paths, products, (_SKIP, _POOL), strict=True):
                        product.add(path * value)
                        total += path * weights[row]
                    x_gradient[n, h, w, c] = total
                for row, product in enumerate(products):
                    image_products[n, row, c] = product.value

    if kernel_gradients:
        convolution.store_gradient(own_3x3)
    with part.after_all():
        for whole, shares in zip(kernel_gradients[:2], kernel_gradients[2:], strict=True):
            add_up(part, shares, PARTS, whole)
        add_up(part, image_products, part.batch, weight_gradient.shifted(_SKIP))
        for b in _BRANCHES:
            for c in channel_runs(part, x):
                weight_gradient[b, c] = sums[b, c]


def _measure(part: Part, branches: Tensor, height: int, width: int, moments: Tensor) -> None:
    """One image's moments. Distances from one pixel keep a large mean from swamping a variance."""
    for c in channel_runs(part, branches):
        origins = [branches[b, height // 2, width // 2, c] for b in _BRANCHES]
        sums, squares = new_sums(part, c, 2), new_sums(part, c, 2)
        for h, w in grid(height, width):
            for b in _BRANCHES:
                distance = branches[b, h, w, c] - origins[b]
                sums[b].add(distance)
                squares[b].add(distance * distance)
        for b in _BRANCHES:
            shift, square = (total[b].value * (1 / (height * width)) for total in (sums, squares))
            moments[_MEAN, b, c] = origins[b] + shift
            moments[_VARIANCE, b, c] = square - shift * shift


def _window_sum(bordered: Tensor, h: Value, w: Value, c: Lanes) -> Value:
    corner, here = bordered.shifted(h, w, c), Lanes(0, c.width)
    first, *rest = (corner[i, j, here] for i, j in itertools.product(range(3), repeat=2))
    return sum(rest, first)


def _inverse_std(moments: Tensor, branch: int, c: Lanes) -> Value:
    return rsqrt(moments[_VARIANCE, branch, c] + EPSILON)


def _relu(value: Value) -> Value:
    return where_greater(value, 0.0, value, 0.0)
