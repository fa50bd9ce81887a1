"""Reads `Pending` images inside a kernel, and takes gradients back through them."""

from collections.abc import Callable, Iterator

from beta_darts_jax.layers.cpu.handler import PARTS, Part
from beta_darts_jax.layers.cpu.moments import MEAN, VARIANCE
from beta_darts_jax.layers.cpu.patterns import add_up, clear, new_sums, relu
from beta_darts_jax.layers.cpu.tracing import (
    Lanes,
    Operand,
    Tensor,
    Value,
    lanes,
    loop,
    rsqrt,
    sigmoid,
    where_greater,
)
from beta_darts_jax.layers.pending import Pending

SUMS = 3
"""Per channel: the normalisation's gradient times the centred value, that gradient alone, and the
activation's gradient times its result."""


def rows(part: Part, height: int, channels: int) -> Iterator[tuple[Value, Lanes]]:
    """Each row of an image, in runs of channels whose constants fit in registers."""
    for h in loop(height):
        for c in lanes(channels, 2 * part.vector_width):
            yield h, c


class Reader:
    def __init__(self, part: Part, x: Pending) -> None:
        self._part, self._x = part, x
        _, self.height, self.width, self.channels = x.values.shape
        if x.moments:
            self._gains = part.scratch(self.channels)
            for c in lanes(self.channels, part.vector_width):
                self._gains[c,] = self._inverse_std(c) * x.scale[c]

    def row(self, n: Value, h: Value, c: Lanes) -> Callable[[Value], Value]:
        """From a column to its finished value."""
        stages = self._stages(n, h, c)
        return lambda w: self._activated(stages(w)[1])[0]

    def copy(self, n: Value, out: Tensor) -> None:
        for h, c in rows(self._part, self.height, self.channels):
            value = self.row(n, h, c)
            for w in loop(self.width):
                out[h, w, c] = value(w)

    def start_gradient(self, of_parts: Tensor) -> None:
        """`of_parts` is [parts, `SUMS`, channels]."""
        self._of_parts, self._sums = of_parts, clear(self._part, of_parts[self._part.index])

    def pull(
        self, n: Value, upstream: Callable[..., Value], out: Tensor, weight: Operand = 1.0
    ) -> None:
        """Writes the gradient of one image's values, from `weight` × `upstream(h, w, c)`."""
        for h, c in rows(self._part, self.height, self.channels):
            stages, sums = self._stages(n, h, c), new_sums(self._part, c, SUMS)
            gain = self._gains[c] * weight if self._x.moments else weight
            for w in loop(self.width):
                (centred, normal), given = stages(w), upstream(h, w, c)
                result, gradient = self._activated(normal, given)
                out[n, h, w, c] = gradient * gain
                for total, term in zip(
                    sums, (gradient * centred, gradient, given * result), strict=True
                ):
                    total.add(term)
            for index, total in enumerate(sums):
                self._sums[index, c] = self._sums[index, c] + total.value

    def finish_gradient(self, out: Pending, weight: Operand = 1.0) -> Tensor:
        """After all parts: those of the normalisation. Returns the sums."""
        sums = self._of_parts[0]
        add_up(self._part, self._of_parts, PARTS, sums)
        for c in lanes(self.channels, self._part.vector_width) if self._x.moments else ():
            inverse_std, gain = self._inverse_std(c), self._gains[c]
            scale, bias = sums[0, c] * inverse_std * weight, sums[1, c] * weight
            out.scale[c,], out.bias[c,] = scale, bias
            out.moments[MEAN, c] = bias * gain * -1.0
            out.moments[VARIANCE, c] = scale * gain * inverse_std * -0.5
        return sums

    def _inverse_std(self, c: Lanes) -> Value:
        return rsqrt(self._x.moments[VARIANCE, c] + self._x.epsilon)

    def _stages(self, n: Value, h: Value, c: Lanes) -> Callable[[Value], tuple[Value, Value]]:
        """From a column to its centred and its normalised value."""
        x, line = self._x, self._x.values[n, h]
        if not x.moments:
            return lambda w: (line[w, c],) * 2
        mean, gain, bias = x.moments[MEAN, c], self._gains[c], x.bias[c]
        return lambda w: (centred := line[w, c] - mean, centred * gain + bias)

    def _activated(self, z: Value, upstream: Value | None = None) -> tuple[Value, Value]:
        """The activation of `z`, and `upstream` times its slope. LLVM drops what is not used."""
        upstream = upstream or z
        match self._x.activation:
            case "relu":
                return relu(z), where_greater(z, 0.0, upstream, 0.0)
            case "relu6":
                below = where_greater(6.0, z, upstream, 0.0)
                return where_greater(6.0, relu(z), relu(z), 6.0), where_greater(z, 0.0, below, 0.0)
            case "swish":
                gate = sigmoid(z)
                return z * gate, upstream * (gate + z * (gate - gate * gate))
        return z, upstream
