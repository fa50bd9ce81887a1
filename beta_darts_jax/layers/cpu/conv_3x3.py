"""A 3×3 convolution as one differentiable operation on the CPU."""

import functools
import math
from typing import Any

import chex
import jax

from beta_darts_jax.layers.cpu.handler import PARTS, Part
from beta_darts_jax.layers.cpu.launching import launch, like, static_flag
from beta_darts_jax.layers.cpu.patterns import (
    add_up,
    bordered_image,
    channel_runs,
    image_groups,
    padded_side,
    zeros,
)
from beta_darts_jax.layers.cpu.products import Convolution, adjoint
from beta_darts_jax.layers.cpu.tracing import Tensor, grid, loop


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def conv_3x3(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Pads by one pixel. The sides of `x` must be multiples of `stride`."""
    batch, height, width, _ = x.shape
    chex.assert_is_divisible(math.gcd(height, width), stride)
    shape = batch, height // stride, width // stride, kernel.shape[-1]
    return launch(_convolve, [x, kernel], [like(x, shape)])[0]


def _forward_rule(x: Any, kernel: Any, stride: int) -> tuple[jax.Array, Any]:
    trained = static_flag(kernel.perturbed)
    return conv_3x3(x.value, kernel.value, stride), (x.value, kernel.value, trained)


def _backward_rule(stride: int, residuals: Any, gradient: jax.Array) -> Any:
    x, kernel, trained = residuals
    flipped = adjoint(kernel)
    if not trained.size:
        return launch(_convolve, [gradient, flipped], [like(x)])[0], None
    outputs: list[Any] = [like(x), flipped.shape, (PARTS, *flipped.shape)]
    x_gradient, flipped_gradient, _ = launch(_backpropagate, [gradient, flipped, x], outputs)
    return x_gradient, adjoint(flipped_gradient)


conv_3x3.defvjp(_forward_rule, _backward_rule, symbolic_zeros=True)


def _convolve(
    part: Part, source: Tensor, kernel: Tensor, result: Tensor, cotangent: Tensor | None = None
) -> Convolution:
    """Works on the finer of the two grids. Even at stride 2 that takes no more products than a
    direct convolution would."""
    height, width = max(source.shape[1:3], result.shape[1:3])
    tiled = padded_side(height), padded_side(width), result.shape[-1]
    convolution = Convolution(part, kernel, height, width)
    bordered, inner = bordered_image(part, height, width, source.shape[-1])
    image = part.scratch(*tiled)
    if cotangent:
        padded_cotangent = zeros(part, *tiled)
        convolution.start_gradient()

    def spread(images: Tensor, n: Any, fine: Tensor, *, back: bool = False) -> None:
        stride = height // images.shape[1]
        for c in channel_runs(part, images):
            for h, w in grid(*images.shape[1:3]):
                if back:
                    images[n, h, w, c] = fine[h * stride, w * stride, c]
                else:
                    fine[h * stride, w * stride, c] = images[n, h, w, c]

    for first, count in image_groups(part, convolution.group):
        for slot in loop(count):
            spread(source, first + slot, inner)
            convolution.load(slot, bordered)
            if cotangent:
                spread(cotangent, first + slot, padded_cotangent)
                convolution.load_cotangent(slot, padded_cotangent)
        convolution.multiply()
        if cotangent:
            convolution.accumulate_gradient(count)
        for slot in loop(count):
            convolution.store(slot, image)
            spread(result, first + slot, image, back=True)
    return convolution


def _backpropagate(
    part: Part, gradient: Tensor, flipped: Tensor, x: Tensor, x_gradient: Tensor,
    flipped_gradient: Tensor, part_gradients: Tensor,
) -> None:  # fmt: skip
    _convolve(part, gradient, flipped, x_gradient, x).store_gradient(part_gradients[part.index])
    with part.after_all():
        add_up(part, part_gradients, PARTS, flipped_gradient)
