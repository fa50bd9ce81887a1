"""AutoAugment's ImageNet policy (Cubuk et al., 2019), on the host."""

from collections.abc import Callable
from math import ceil

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from beta_darts_jax.data.decoding import to_picture

_TOP_LEVEL, _FILL = 9, "gray"


def _shear(picture: Image.Image, amount: float) -> Image.Image:
    matrix, resampling = (1, 0.3 * amount, 0, 0, 1, 0), Image.Resampling.BICUBIC
    return picture.transform(
        picture.size, Image.Transform.AFFINE, matrix, resampling, fillcolor=_FILL
    )


CHANGES: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "shear": _shear,
    "rotate": lambda picture, amount: picture.rotate(30 * amount, fillcolor=_FILL),
    "color": lambda picture, amount: ImageEnhance.Color(picture).enhance(1 + 0.9 * amount),
    "contrast": lambda picture, amount: ImageEnhance.Contrast(picture).enhance(1 + 0.9 * amount),
    "sharpen": lambda picture, amount: ImageEnhance.Sharpness(picture).enhance(1 + 0.9 * amount),
    "posterize": lambda picture, amount: ImageOps.posterize(picture, 8 - round(4 * abs(amount))),
    "solarize": lambda picture, amount: ImageOps.solarize(picture, ceil(256 * (1 - abs(amount)))),
    "autocontrast": lambda picture, _: ImageOps.autocontrast(picture),
    "equalize": lambda picture, _: ImageOps.equalize(picture),
    "invert": lambda picture, _: ImageOps.invert(picture),
}
"""Each takes an amount from −1 to 1."""

_ONCE = (
    (("posterize", 0.4, 8), ("rotate", 0.6, 9)),
    (("posterize", 0.6, 7), ("posterize", 0.6, 6)),
    (("equalize", 0.4, 0), ("rotate", 0.8, 8)),
    (("solarize", 0.6, 3), ("equalize", 0.6, 0)),
    (("posterize", 0.8, 5), ("equalize", 1.0, 0)),
    (("rotate", 0.2, 3), ("solarize", 0.6, 8)),
    (("equalize", 0.6, 0), ("posterize", 0.4, 6)),
    (("rotate", 0.8, 8), ("color", 0.4, 0)),
    (("rotate", 0.4, 9), ("equalize", 0.6, 0)),
    (("equalize", 0.0, 0), ("equalize", 0.8, 0)),
    (("rotate", 0.8, 8), ("color", 1.0, 2)),
    (("color", 0.8, 8), ("solarize", 0.8, 7)),
    (("sharpen", 0.4, 7), ("invert", 0.6, 0)),
    (("shear", 0.6, 5), ("equalize", 1.0, 0)),
    (("color", 0.4, 0), ("equalize", 0.6, 0)),
)
_TWICE = (
    (("solarize", 0.6, 5), ("autocontrast", 0.6, 0)),
    (("equalize", 0.8, 0), ("equalize", 0.6, 0)),
    (("equalize", 0.4, 0), ("solarize", 0.2, 4)),
    (("invert", 0.6, 0), ("equalize", 1.0, 0)),
    (("color", 0.6, 4), ("contrast", 1.0, 8)),
)
POLICY = _ONCE + 2 * _TWICE
"""The paper's 25 pairs of a change, its chance and its level, which is 0 where it has none."""


def auto_augmented(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """uint8 `pixels`, [height, width, 1 or 3], after one pair of changes in random directions."""
    picture = to_picture(pixels)
    for name, chance, level in POLICY[rng.integers(len(POLICY))]:
        if rng.random() < chance:
            picture = CHANGES[name](picture, (-1, 1)[rng.integers(2)] * level / _TOP_LEVEL)
    return np.asarray(picture).reshape(pixels.shape)
