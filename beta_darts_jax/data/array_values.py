"""From arrays as people keep them to pixels and text."""

import math
from typing import Any

import numpy as np

from beta_darts_jax.data.decoding import MAX_PIXELS
from beta_darts_jax.errors import UserError

_CHANNELS = 1, 3, 4
_FEWEST_LEVELS = 16
"""Floats that would round to fewer were scaled in some other way."""


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    has_channels = len(shape) == 4 and (shape[3] in _CHANNELS or shape[1] in _CHANNELS)
    if not (len(shape) == 3 or has_channels) or 0 in shape[1:]:
        remedy = "reshape it" if len(shape) < 4 else "of 3-D volumes, take slices"
        raise UserError(
            f"{name} has the shape {shape}, not [n, height, width] or that with 1, 3 or 4 "
            f"channels; {remedy}."
        )
    if math.prod(sorted(shape[1:])[-2:]) > MAX_PIXELS:
        raise UserError(f"Each of {name} has more than {MAX_PIXELS:,} pixels; shrink them.")


def as_pixels(name: str, images: np.ndarray) -> np.ndarray:
    """uint8 or uint16, [n, height, width, channels], of an array that passed `check_shape`."""
    if images.ndim == 3:
        images = images[..., None]
    elif images.shape[3] not in _CHANNELS:
        images = np.moveaxis(images, 1, 3)
    if images.dtype == np.uint8 or not images.size:
        return images
    if images.dtype.kind not in "buif":
        raise UserError(f"{name} holds {images.dtype}; give pixels as numbers.")
    low, high, is_float = images.min().item(), images.max().item(), images.dtype.kind == "f"
    is_unit = images.dtype.kind == "b" or (is_float and 0 <= low <= high <= 1)
    top = 255 if is_unit else 1
    is_coarse = is_float and 0 < high * top < _FEWEST_LEVELS and (images % 1).any()
    if not 0 <= low <= high < 2**16 - 0.5 or is_coarse:
        raise UserError(
            f"{name} has values from {low:.4g} to {high:.4g}; scale them to fill 0 to 1, 0 to 255 "
            "or 0 to 65,535. Normalising is done for you."
        )
    return np.rint(images * np.float32(top)).astype(np.uint8 if is_unit else np.uint16)


def as_texts(name: str, values: np.ndarray, count: int, one_hot: bool = False) -> list[str]:
    """One for each of `count` images, from [n] or [n, 1], or if allowed from one-hot rows."""
    if values.ndim not in (1, 2) or len(values) != count:
        raise UserError(
            f"{name} has the shape {values.shape}; give one for each of {count:,} images."
        )
    if values.ndim == 2 and values.shape[1] != 1:
        if not (one_hot and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()):
            raise UserError(
                f"{name} has {values.shape[1]} values for each image; give one, as multi-label "
                "tasks are not supported."
            )
        values = values.argmax(1)
    flat: Any = values.ravel()
    if flat.dtype.kind == "f":
        if not (is_whole := np.isfinite(flat) & (flat == np.rint(flat))).all():
            raise UserError(f"{name} holds {flat[~is_whole][0]}; give whole numbers or text.")
        flat = flat.astype(np.int64)
    if flat.dtype.kind == "S":
        flat = np.char.decode(flat, "utf-8", "backslashreplace")
    return list(map(str, flat.tolist()))
