"""Decodes every image of a set once, to learn what it holds and that it can be read."""

import functools
import hashlib

import numpy as np

from beta_darts_jax.data.cache import cached
from beta_darts_jax.data.decoding import Example, Native, Tones, decode, decode_native
from beta_darts_jax.data.image_set import MAX_BYTES, allocate
from beta_darts_jax.data.listing import Stock
from beta_darts_jax.data.visiting import visit_all
from beta_darts_jax.errors import UserError

BACKGROUND = 128
"""Black and white shapes both show on it."""
_FACTS = np.dtype(
    [
        ("digest", "S16"),  # Of the pixels, whatever the format.
        *((name, "<i4") for name in ("height", "width", "channels")),
        *((name, "<i4") for name in ("low", "high")),  # Levels, of 16-bit images alone.
        ("mode", "S12"),
    ]
)
_THREADED_BYTES, _KEPT_BYTES, _FAINT_LEVELS = 2**14, 2**16, 16


class Survey:
    def __init__(self, name: str, stock: Stock) -> None:
        self._name, self._stock = name, stock
        self._cached = functools.partial(cached, name, stock.stamp)
        self._threaded = stock.stored_bytes > _THREADED_BYTES * stock.count
        # Small images are kept for `pixels`, which spares decoding them twice.
        self._kept: dict[int, np.ndarray] = {}
        self.facts = self._cached("facts", self._decode_all)
        self.contents = np.unique(self.facts["digest"], return_inverse=True)[1]
        """A number for each image, which identical ones share, in an order as good as random."""

    def pixels(self, shape: tuple[int, ...], tones: Tones) -> np.ndarray:
        """Of all images, in the order of the stock."""

        def resize_all() -> np.ndarray:
            images, name = allocate(self._name, (self._stock.count, *shape)), self._stock.name

            def resize(index: int) -> None:
                kept = self._kept.pop(index, None)
                example = self._stock.read(index) if kept is None else Example(name(index), kept, 0)
                images[index] = decode(example, shape, None, tones)

            visit_all(resize, len(images), f"Resizing {self._name}", self._threaded)
            return images

        return self._cached("x".join(map(str, (*shape, tones.bit_depth))), resize_all)

    def tones_of(self, indices: np.ndarray) -> Tones:
        return Tones(self._bit_depth(indices), BACKGROUND)

    def forget_pixels(self) -> None:
        self._kept.clear()

    def _decode_all(self) -> np.ndarray:
        facts = np.zeros(self._stock.count, _FACTS)
        most_kept = min(_KEPT_BYTES, MAX_BYTES // len(facts))

        def inspect(index: int) -> None:
            native = decode_native(self._stock.read(index), BACKGROUND)
            facts[index] = _facts_of(native)
            if native.levels.nbytes <= most_kept and not native.was_turned:
                self._kept[index] = native.levels

        visit_all(inspect, len(facts), f"Reading {self._name}", self._threaded)
        return facts

    def _bit_depth(self, indices: np.ndarray) -> int:
        deep = indices[np.char.startswith(self.facts["mode"][indices], b"16-bit")]
        if not len(deep):
            return 8
        low, high = self.facts["low"][deep], self.facts["high"][deep]
        depth = max(8, int(high.max()).bit_length())
        spread = int(np.median(high - low))
        if (levels := spread >> (depth - 8)) < _FAINT_LEVELS <= spread:
            brightest = self._stock.name(int(deep[high.argmax()]))
            raise UserError(
                f"A typical 16-bit image of {self._name} would keep only {levels + 1} of 256 "
                f"levels, as {brightest} reaches {high.max():,}; rescale the images to the range "
                "that matters."
            )
        return depth


def _facts_of(native: Native) -> tuple[object, ...]:
    levels, span = native.levels, (0, 0)
    if levels.dtype != np.uint8:
        span = levels.min(), levels.max()
        levels = levels.astype(np.uint8 if span[1] < 256 else "<u2")
    digest = hashlib.sha256(repr(levels.shape).encode())
    digest.update(np.ascontiguousarray(levels).data)
    return digest.digest()[:16], *levels.shape, *span, native.mode
