"""Convolutions and the max pool of one image inside a kernel, behind one interface.

A map reads the bordered image `source`. Backward it reads `cotangent`, adds to `pulled`, and adds
to its kernel's gradient `own` if there is one. A dense kernel is then given as its `adjoint`.
"""

import abc
import itertools
import math
from collections.abc import Iterator
from typing import Any

from beta_darts_jax.layers.cpu import depthwise
from beta_darts_jax.layers.cpu.handler import Part
from beta_darts_jax.layers.cpu.patterns import bordered_image, padded_side, pixels
from beta_darts_jax.layers.cpu.products import Convolution, matmul
from beta_darts_jax.layers.cpu.tracing import Lanes, Tensor, Value, lanes, where_greater
from beta_darts_jax.layers.windows import Window

Bordered = tuple[Tensor, Tensor]
"""The whole, and a view of its inside."""
_BAND_PIXELS = 128  # Of a product that sums over pixels, so that both sides stay in the cache.


class Map(abc.ABC):
    source: Bordered

    def __init__(
        self, part: Part, window: Window, kernel: Any, x: Tensor, y: Tensor, own: Any = None,
        *, is_backward: bool = False,
    ) -> None:  # fmt: skip
        self.part, self.window, self.kernel, self.own = part, window, kernel, own
        self.x_shape, self.y_shape, self.is_backward = x.shape[1:], y.shape[1:], is_backward
        if is_backward:
            self.cotangent = self.room(self.y_shape)
        self.prepare()

    @property
    def reads_source(self) -> bool:
        return not self.is_backward or bool(self.own)

    def room(self, shape: tuple[int, ...]) -> Bordered:
        return depthwise.bordered(self.part, self.window, shape)

    def new_source(self) -> Bordered:
        return self.room(self.x_shape)

    def prepare(self) -> None:  # noqa: B027
        """Before the first image."""

    @abc.abstractmethod
    def forward(self, out: Tensor) -> None: ...

    @abc.abstractmethod
    def backward(self, pulled: Tensor) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """After the last image."""


class Pointwise(Map):
    def forward(self, out: Tensor) -> None:
        image = self.source[0].flat()
        matmul(self.part, image, self.kernel[0, 0], out.flat(), image.shape[0])

    def backward(self, pulled: Tensor) -> None:
        cotangent = self.cotangent[0].flat()
        count, outputs = cotangent.shape
        matmul(self.part, cotangent, self.kernel[0, 0], pulled.flat(), count, accumulate=True)
        for band in lanes(count, _BAND_PIXELS) if self.own else ():
            left, right = (each.shifted(band) for each in (cotangent, self.source[0].flat()))
            matmul(self.part, left, right, self.own[0, 0], outputs, band.width, accumulate=True)


class Depthwise(Map):
    def prepare(self) -> None:
        shape = self.window.size, self.window.size, self.x_shape[-1]
        self.kernel, self.own = self.kernel.reshape(*shape), self.own and self.own.reshape(*shape)

    def forward(self, out: Tensor) -> None:
        depthwise.convolve(self.part, self.window, self.source[0], self.kernel, out)

    def backward(self, pulled: Tensor) -> None:
        depthwise.add_input_gradient(self.part, self.window, self.cotangent[0], self.kernel, pulled)
        if self.own:
            images = self.source[0], self.cotangent[1]
            depthwise.add_kernel_gradient(
                self.part, self.window, *images, self.y_shape[:2], self.own
            )


class Dense3x3(Map):
    """At stride 1."""

    def room(self, shape: tuple[int, ...]) -> Bordered:
        return bordered_image(self.part, *shape)

    def prepare(self) -> None:
        height, width, _ = self.x_shape
        self._convolution = Convolution(self.part, self.kernel, height, width, group=1)
        self._tiled = self.part.scratch(
            padded_side(height), padded_side(width), self.kernel.shape[3]
        )
        if self.own:
            self._convolution.start_gradient()

    def forward(self, out: Tensor) -> None:
        self._convolve(self.source[0])
        for at in pixels(self.part, out):
            out[at] = self._tiled[at]

    def backward(self, pulled: Tensor) -> None:
        self._convolve(self.cotangent[0])
        if self.own:
            self._convolution.load_cotangent(0, self.source[1])
            self._convolution.accumulate_gradient(1)
        for at in pixels(self.part, pulled):
            pulled[at] = pulled[at] + self._tiled[at]

    def finish(self) -> None:
        if self.own:
            self._convolution.store_gradient(self.own)

    def _convolve(self, bordered: Tensor) -> None:
        self._convolution.load(0, bordered)
        self._convolution.multiply()
        self._convolution.store(0, self._tiled)


class MaxPool(Map):
    """As in PyTorch, the first of equal maxima takes the gradient."""

    reads_source = True

    def new_source(self) -> Bordered:
        return depthwise.bordered(self.part, self.window, self.x_shape, -math.inf)

    def prepare(self) -> None:
        if self.is_backward:
            self._routed = self.room(self.x_shape)

    def forward(self, out: Tensor) -> None:
        for at in pixels(self.part, out):
            out[at] = largest(self.window, self.source[0], *at)

    def backward(self, pulled: Tensor) -> None:
        whole, inside = self._routed
        for at in pixels(self.part, self.cotangent[1], self.y_shape):
            route_to_largest(self.window, self.source[0], self.cotangent[1][at], whole, *at)
        for at in pixels(self.part, pulled):
            pulled[at], inside[at] = pulled[at] + inside[at], 0.0


def places(window: Window, h: Value, w: Value, c: Lanes) -> Iterator[tuple[Value, Value, Lanes]]:
    """Those in a bordered image that one output reads."""
    for i, j in itertools.product(window.offsets, repeat=2):
        yield h * window.stride + i, w * window.stride + j, c


def largest(window: Window, bordered: Tensor, *at: Any) -> Value:
    best, *others = (bordered[place] for place in places(window, *at))
    for value in others:
        best = where_greater(value, best, value, best)
    return best


def route_to_largest(
    window: Window, bordered: Tensor, gradient: Value, out: Tensor, *at: Any
) -> None:
    best = largest(window, bordered, *at)
    for place in places(window, *at):
        routed = where_greater(best, bordered[place], 0.0, gradient)
        out[place], gradient = out[place] + routed, gradient - routed
