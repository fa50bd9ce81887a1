"""The one type that every reader returns."""

import dataclasses
import functools
import hashlib
import math
from typing import Literal, get_args

import numpy as np

from beta_darts_jax.data.decoding import Example, Tones, decode, to_picture
from beta_darts_jax.errors import UserError

Split = Literal["train", "test"]
MAX_BYTES = 2**32


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Pad with black and crop at random, perhaps mirror, scale to [0, 1], normalise."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    padding: int
    flip: bool
    bit_depth: int = dataclasses.field(default=Tones().bit_depth, repr=False)
    background: int | None = dataclasses.field(default=Tones().background, repr=False)

    @property
    def tones(self) -> Tones:
        """The last two fields, which act when a file is decoded."""
        return Tones(self.bit_depth, self.background)


IMAGENET_PREPROCESSING = Preprocessing((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 0, True)


@dataclasses.dataclass(frozen=True, eq=False)
class ImageSet:
    """One split of a classification data set, in memory."""

    name: str
    images: np.ndarray
    """uint8, [count, height, width, channels]."""
    labels: np.ndarray
    classes: int
    preprocessing: Preprocessing
    split_in_order: bool = True
    """Whether w draws from the front and α from the back, as in the papers, or both at random."""
    fraction: float = 1.0
    """The share of the whole data set that these images stand for."""
    class_names: tuple[str, ...] | None = None

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of all that a search sees, whatever files it came from."""
        facts = self.images.shape, self.classes, self.split_in_order, self.fraction
        steps = dataclasses.astuple(self.preprocessing)[:4]
        digest = hashlib.sha256(repr((facts, steps)).encode())
        digest.update(np.ascontiguousarray(self.images).data)
        digest.update(self.labels.astype("<i4").data)
        return digest.hexdigest()

    @property
    def count(self) -> int:
        return len(self.labels)

    def resized(self, side: int | None) -> ImageSet:
        """This set with square images of `side` pixels, or as it is for None."""
        if side is None or self.images.shape[1:3] == (side, side):
            return self
        images = allocate(self.name, (len(self.images), side, side, self.images.shape[3]))
        for target, pixels in zip(images, self.images, strict=True):
            target[...] = decode(Example(self.name, pixels, 0), target.shape)
        preprocessing = dataclasses.replace(self.preprocessing, padding=side // 8)
        return dataclasses.replace(self, images=images, preprocessing=preprocessing)


def allocate(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Room for a set's pixels, if they are within the limit."""
    if math.prod(shape) > MAX_BYTES:
        raise UserError(
            f"{name} takes {math.prod(shape) / 2**30:.1f} GiB at {shape[1]}×{shape[2]} pixels, and "
            f"the limit is {MAX_BYTES / 2**30:.0f} GiB; lower --image-size."
        )
    return np.empty(shape, np.uint8)


def entropy(labels: np.ndarray) -> float:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float((shares * np.log(1 / shares)).sum())


def check_split(split: str) -> None:
    if split not in get_args(Split):
        raise UserError(f"split is {split!r}; choose train or test.")


def measure(images: np.ndarray, tones: Tones = Tones()) -> Preprocessing:  # noqa: B008
    """Normalisation from the images themselves, and no flips: they may change an unknown label."""
    counts = np.zeros((images.shape[3], 256))
    for block in np.array_split(images, min(len(images), 1 + images.size // 2**24)):
        counts += np.reshape(to_picture(block.reshape(-1, *block.shape[2:])).histogram(), (-1, 256))
    shares, levels = counts / counts[0].sum(), np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt(np.maximum(shares @ levels**2 - mean**2, 1 / 255**2))
    rounded_mean, rounded_std = (tuple(values.round(6).tolist()) for values in (mean, std))
    return Preprocessing(rounded_mean, rounded_std, min(images.shape[1:3]) // 8, False, *tones)
