"""The four passes of a fused edge: two forward and two backward.

Each works through the batch an image at a time, so its intermediate arrays stay in the cache.

- `branches`: the outputs of the 1×1 and the 3×3 convolution, [batch, 2, height, width, channels],
  with both sides rounded up to whole tiles.
- `moments`: their means, then their variances, [2, 2, channels].
- `weights`: those of the two branches, the skip and the pool.
- `image_shares`: each image's share in the batch's statistics.
- `pool_shares`: one over the size of each pixel's window.
- `operations`: which of those four to compute. Outputs that belong to the others stay undefined.
"""

import functools
import itertools
from collections.abc import Callable

from beta_darts_jax.layers.cpu.handler import PARTS, Part
from beta_darts_jax.layers.cpu.moments import MEAN, VARIANCE, combine, measure
from beta_darts_jax.layers.cpu.patterns import (
    add_up,
    bordered_image,
    channel_runs,
    clear,
    image_groups,
    new_sums,
    padded_side,
    relu,
    zeros,
)
from beta_darts_jax.layers.cpu.products import Convolution, matmul
from beta_darts_jax.layers.cpu.tracing import (
    Lanes,
    Tensor,
    Value,
    grid,
    if_positive,
    loop,
    rsqrt,
    where_greater,
)
from beta_darts_jax.layers.normalization import EPSILON

_BRANCHES = _1X1, _3X3 = 0, 1
_SKIP, _POOL = 2, 3
_ALL = (*_BRANCHES, _SKIP, _POOL)

Operations = tuple[int, ...]


@functools.cache
def for_one_operation(kernel: Callable[..., None]) -> Callable[..., None]:
    """`kernel` with a second input, one-hot over the four operations and "none of them"."""

    def choose(part: Part, first: Tensor, choice: Tensor, *rest: Tensor) -> None:
        for index in range(len(_ALL) + 1):
            with if_positive(choice[index]):
                kernel(part, first, *rest, operations=_ALL[index : index + 1])

    choose.__name__ = f"{kernel.__name__}_one"
    return choose


def convolve(
    part: Part, x: Tensor, kernel_1x1: Tensor, kernel_3x3: Tensor, image_shares: Tensor,
    branches: Tensor, moments: Tensor, image_moments: Tensor, *, operations: Operations = _ALL,
) -> None:  # fmt: skip
    """The convolutions of relu(x), and their moments."""
    if not (used := _branches_among(operations)):
        return
    _, height, width, _ = x.shape
    convolution = Convolution(part, kernel_3x3, height, width) if _3X3 in used else None
    bordered, active = bordered_image(part, *x.shape[1:])
    for first, count in image_groups(part, convolution.group if convolution else 1):
        for slot in loop(count):
            for c in channel_runs(part, x):
                for h, w in grid(height, width):
                    active[h, w, c] = relu(x[first + slot, h, w, c])
            if convolution:
                convolution.load(slot, bordered)
            if _1X1 in used:
                out = branches[first + slot, _1X1]
                for h in loop(height):
                    matmul(part, active[h], kernel_1x1[0, 0], out[h], width)
        if convolution:
            convolution.multiply()
        for slot in loop(count):
            n = first + slot
            if convolution:
                convolution.store(slot, branches[n, _3X3])
            for b in used:
                measure(part, branches[n, b], (height, width), _rows(image_moments[n], b))

    with part.after_all():
        for b in used:
            of_images = image_moments.shifted(0, 0, b).reshape(part.batch, *_rows(moments, b).shape)
            combine(part, of_images, image_shares, _rows(moments, b), x.shape[-1])


def blend(
    part: Part, x: Tensor, branches: Tensor, moments: Tensor, weights: Tensor, pool_shares: Tensor,
    out: Tensor, *, operations: Operations = _ALL,
) -> None:  # fmt: skip
    """The weighted sum of the normalised branches, x and its average pool."""
    _, height, width, _ = x.shape
    used = _branches_among(operations)
    if _POOL in operations:
        bordered, inner = bordered_image(part, *x.shape[1:])
    for n in loop(part.stop, part.start):
        for c in channel_runs(part, x):
            if _POOL in operations:
                for h, w in grid(height, width):
                    inner[h, w, c] = x[n, h, w, c]
            scales = {b: _inverse_std(moments, b, c) * weights[b] for b in used}
            for h, w in grid(height, width):
                terms = []
                if _POOL in operations:
                    share = pool_shares[h, w] * weights[_POOL]
                    terms.append(_window_sum(bordered, h, w, c) * share)
                if _SKIP in operations:
                    terms.append(x[n, h, w, c] * weights[_SKIP])
                terms += [(branches[n, b, h, w, c] - moments[MEAN, b, c]) * scales[b] for b in used]
                out[n, h, w, c] = _total(terms)


def project(
    part: Part, gradient: Tensor, branches: Tensor, moments: Tensor, sums: Tensor,
    image_sums: Tensor, *, operations: Operations = _ALL,
) -> None:  # fmt: skip
    """Per channel, the gradient's product with each normalised branch, and then its plain sum."""
    _, height, width, _ = gradient.shape
    used = _branches_among(operations)
    for n in loop(part.stop, part.start):
        for c in channel_runs(part, gradient):
            *products, plain = new_sums(part, c, 3)
            for h, w in grid(height, width):
                g = gradient[n, h, w, c]
                plain.add(g)
                for b in used:
                    products[b].add(g * (branches[n, b, h, w, c] - moments[MEAN, b, c]))
            for b in _BRANCHES:
                scale = _inverse_std(moments, b, c) if b in used else 0.0
                image_sums[n, b, c] = products[b].value * scale
            image_sums[n, 2, c] = plain.value
    with part.after_all():
        add_up(part, image_sums, part.batch, sums)


def backpropagate(
    part: Part, gradient: Tensor, x: Tensor, branches: Tensor, moments: Tensor, sums: Tensor,
    weights: Tensor, image_shares: Tensor, pool_shares: Tensor, adjoint_1x1: Tensor,
    adjoint_3x3: Tensor, x_gradient: Tensor, weight_gradient: Tensor, image_products: Tensor,
    *kernel_gradients: Tensor, operations: Operations = _ALL,
) -> None:  # fmt: skip
    """The gradients of x and `weights`.

    If given, `kernel_gradients` takes those of the two adjoints, then each part's share of them.
    """
    _, height, width, channels = x.shape
    tiled = padded_side(height), padded_side(width), channels
    pixels = tiled[0] * tiled[1]
    used = _branches_among(operations)
    own = {b: kernel_gradients[2 + b][part.index] for b in used if kernel_gradients}
    convolution = Convolution(part, adjoint_3x3, height, width) if _3X3 in used else None
    group = convolution.group if convolution else 1
    pulled = part.scratch(*tiled)
    if convolution:
        bordered_3x3, gradient_3x3 = bordered_image(part, *x.shape[1:])
        if own:
            convolution.start_gradient()
    if _1X1 in used:
        gradients_1x1 = zeros(part, group, *tiled)
        if own:
            clear(part, own[_1X1])
    if _POOL in operations:
        bordered_pool, gradient_pool = bordered_image(part, *x.shape[1:])
    if own:
        active = zeros(part, *tiled)

    def through_normalization(n: Value, slot: Value) -> None:
        """Its gradient is gain × (g + slope × centred branch + offset)."""
        share = image_shares[n] * (-1 / (height * width))
        targets = {b: gradient_3x3 if b == _3X3 else gradients_1x1[slot] for b in used}
        for c in channel_runs(part, x):
            inverse_stds = {b: _inverse_std(moments, b, c) for b in used}
            gains = {b: inverse_stds[b] * weights[b] for b in used}
            slopes = {b: inverse_stds[b] * sums[b, c] * share for b in used}
            offset = sums[2, c] * share
            for h, w in grid(height, width):
                g = gradient[n, h, w, c] + offset
                for b, target in targets.items():
                    centred = branches[n, b, h, w, c] - moments[MEAN, b, c]
                    target[h, w, c] = gains[b] * (g + slopes[b] * centred)
                if own:
                    active[h, w, c] = relu(x[n, h, w, c])

    def to_input(n: Value) -> None:
        """Adds the skip's and the pool's gradients to that which `pulled` holds for relu(x)."""
        for c in channel_runs(part, x):
            if _POOL in operations:
                for h, w in grid(height, width):
                    gradient_pool[h, w, c] = gradient[n, h, w, c] * pool_shares[h, w]
            products = new_sums(part, c, 2)
            for h, w in grid(height, width):
                value, paths = x[n, h, w, c], {}
                terms = [where_greater(value, 0.0, pulled[h, w, c], 0.0)] if used else []
                if _SKIP in operations:
                    paths[_SKIP] = gradient[n, h, w, c]
                if _POOL in operations:
                    paths[_POOL] = _window_sum(bordered_pool, h, w, c)
                for row, path in paths.items():
                    products[row - _SKIP].add(path * value)
                    terms.append(path * weights[row])
                x_gradient[n, h, w, c] = _total(terms)
            for row, product in enumerate(products):
                image_products[n, row, c] = product.value

    for first, count in image_groups(part, group):
        for slot in loop(count):
            through_normalization(first + slot, slot)
            if convolution:
                convolution.load(slot, bordered_3x3)
                if own:
                    convolution.load_cotangent(slot, active)
            if _1X1 in own:
                operands = gradients_1x1[slot].flat(), active.flat(), own[_1X1].flat()
                matmul(part, *operands, channels, pixels, accumulate=True)
        if convolution:
            convolution.multiply()
            if own:
                convolution.accumulate_gradient(count)
        for slot in loop(count):
            if convolution:
                convolution.store(slot, pulled)
            if _1X1 in used:
                operands = gradients_1x1[slot].flat(), adjoint_1x1.flat(), pulled.flat()
                matmul(part, *operands, pixels, accumulate=_3X3 in used)
            to_input(first + slot)

    if convolution and own:
        convolution.store_gradient(own[_3X3])
    with part.after_all():
        for b in own:
            add_up(part, kernel_gradients[2 + b], PARTS, kernel_gradients[b])
        add_up(part, image_products, part.batch, weight_gradient.shifted(_SKIP))
        for b in _BRANCHES:
            for c in channel_runs(part, x):
                weight_gradient[b, c] = sums[b, c]


def _rows(moments: Tensor, branch: int) -> Tensor:
    """The view in which one branch's mean and variance start the two rows."""
    return moments.shifted(0, branch).reshape(2, 2 * moments.shape[-1])


def _branches_among(operations: Operations) -> Operations:
    return tuple(b for b in _BRANCHES if b in operations)


def _total(terms: list[Value]) -> Value | float:
    return sum(terms[1:], terms[0]) if terms else 0.0


def _window_sum(bordered: Tensor, h: Value, w: Value, c: Lanes) -> Value:
    corner, here = bordered.shifted(h, w, c), Lanes(0, c.width)
    first, *rest = (corner[i, j, here] for i, j in itertools.product(range(3), repeat=2))
    return sum(rest, first)


def _inverse_std(moments: Tensor, branch: int, c: Lanes) -> Value:
    return rsqrt(moments[VARIANCE, branch, c] + EPSILON)
