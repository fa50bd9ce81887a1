"""From one stored image to pixels of a wanted size."""

import contextlib
import io
import math
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from beta_darts_jax.data.crops import Box
from beta_darts_jax.errors import UserError

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
MAX_PIXELS = 80_000_000
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, LookupError, TypeError, struct.error)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What undoes each EXIF orientation. From 5 on, width and height change places."""


class Example(NamedTuple):
    """One labelled image, as it is stored."""

    name: str
    content: bytes | np.ndarray
    """An image file, or uint8 pixels [height, width, channels]."""
    label: int


def decode(
    example: Example, shape: tuple[int, ...], crop: Callable[[int, int], Box] | None = None
) -> np.ndarray:
    """The upright image, or the box that `crop(width, height)` picks, stretched to `shape`."""
    height, width, channels = shape
    try:
        picture = _open(example.content)
        box = _draft(picture, crop(*picture.size), max(height, width)) if crop else None
        picture.load()
        orientation = _orientation(picture)
        picture = _with_8_bits(picture, "L" if channels == 1 else "RGB")
    except Image.DecompressionBombError as error:
        raise UserError(
            f"{example.name} has more than {MAX_PIXELS:,} pixels; shrink or remove it."
        ) from error
    except Image.UnidentifiedImageError as error:
        raise UserError(
            f"{example.name} is none of {', '.join(FORMATS)}; convert or remove it."
        ) from error
    except _DAMAGE as error:
        raise UserError(f"Cannot decode {example.name} ({error}); replace or remove it.") from error
    size = (height, width) if orientation >= 5 else (width, height)
    resampling = Image.Resampling.BILINEAR if crop else Image.Resampling.BICUBIC
    picture = picture.resize(size, resampling, box)
    if orientation in _UPRIGHT:
        picture = picture.transpose(_UPRIGHT[orientation])
    return np.asarray(picture).reshape(shape)


def to_picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _open(content: bytes | np.ndarray) -> Image.Image:
    if isinstance(content, np.ndarray):
        return to_picture(content)
    picture = Image.open(io.BytesIO(content), formats=FORMATS)
    if math.prod(picture.size) > MAX_PIXELS:
        raise Image.DecompressionBombError
    return picture


def _draft(picture: Image.Image, box: Box, side: int) -> Box:
    """Lets a JPEG decode at 1/2, 1/4 or 1/8 if `box` keeps `side` pixels, and scales `box` too."""
    left, top, right, bottom = box
    width, height = picture.size
    least = math.ceil(width * side / (right - left)), math.ceil(height * side / (bottom - top))
    drafted = picture.draft(None, least)
    scale = drafted[1][2] / width if drafted else 1
    return left * scale, top * scale, right * scale, bottom * scale


def _orientation(picture: Image.Image) -> int:
    with contextlib.suppress(*_DAMAGE):  # Broken metadata does not spoil the pixels.
        if (orientation := picture.getexif().get(ExifTags.Base.Orientation)) in _UPRIGHT:
            return orientation
    return 1


def _with_8_bits(picture: Image.Image, mode: str) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Converting these directly would clip them at 255.
        levels = np.asarray(picture)
        if picture.mode == "F" or levels.min() < 0 or levels.max() >= 2**16:
            raise ValueError("its pixels are not unsigned integers of 8 or 16 bits")
        picture = Image.fromarray((levels >> 8).astype(np.uint8))
    picture.info.pop("transparency", None)  # Or Pillow warns that the palette's is lost.
    return picture if picture.mode == mode else picture.convert(mode)
