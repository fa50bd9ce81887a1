"""From arrays as people keep them to pixels and text."""

import math
from typing import Any

import numpy as np

from beta_darts_jax.data.decoding import MAX_PIXELS
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.damage import explained
from beta_darts_jax.progress import note

_CHANNELS = 1, 3, 4
_SLACK = 0.01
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
    # Resampling overshoots a range a little.
    ranges = (top for top in (1, 255) if -_SLACK * top <= low and high <= (1 + _SLACK) * top)
    top = next(ranges, None) if images.dtype.kind in "bf" else None
    is_coarse = is_float and top != 1 and 0 < high < _FEWEST_LEVELS and (images % 1).any()
    if not (top or 0 <= low <= high < 2**16 - 0.5) or is_coarse:
        raise UserError(
            f"{name} has values from {low:.4g} to {high:.4g}; scale them to fill 0 to 1, 0 to 255 "
            "or 0 to 65,535. Normalising is done for you."
        )
    if not top:
        return (np.rint(images) if is_float else images).astype(np.uint16)
    if is_float and max(-low, high - top) > top / 510:
        note(f"{name} has values from {low:.4g} to {high:.4g}, and is clipped to 0 to {top}.")
    return np.rint(images * np.float32(255 / top)).clip(0, 255).astype(np.uint8)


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
        if not (is_whole := (abs(flat) <= 2**53) & (flat == np.rint(flat))).all():
            raise UserError(f"{name} holds {flat[~is_whole][0]}; give whole numbers or text.")
        flat = flat.astype(np.int64)
    if flat.dtype.kind == "S":
        flat = np.char.decode(flat, "utf-8", "backslashreplace")
    with explained(f"{name} is not valid text", "save it again"):
        return list(map(str, flat.tolist()))
