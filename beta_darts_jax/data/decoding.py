"""From one stored image to pixels of a wanted size."""

import contextlib
import io
import math
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from beta_darts_jax.data.crops import Box
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.damage import explained

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
MAX_PIXELS = 80_000_000
_MOST_CLIPPED = 0.05
"""An image with a larger share of levels above the training images' is on another scale."""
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
_PHOTOMETRIC = ExifTags.Base.PhotometricInterpretation
_TWO_BYTES, _DEEP_COLOR = re.compile(";16[BLN]"), re.compile("(RGB[AX]?;16)([BLN])")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

Raster = Image.Image | np.ndarray
"""A picture of 8 bits, or uint16 levels [height, width, channels], which Pillow cannot hold."""


class Example(NamedTuple):
    """One labelled image, as it is stored."""

    name: str
    content: bytes | np.ndarray
    """An image file, or uint8 or uint16 pixels [height, width, channels]."""
    label: int


class Tones(NamedTuple):
    """How the images of one set become opaque and get 8 bits."""

    bit_depth: int = 16
    """How many bits of a 16-bit image are in use. The upper 8 of those are kept."""
    background: int | None = None
    """The grey that shows through transparent pixels. With None, transparency is dropped."""


class Native(NamedTuple):
    """An image at its own size and depth."""

    levels: np.ndarray
    """Upright and opaque, [height, width, 3], or 1 channel if all its pixels are grey."""
    mode: str
    was_turned: bool


def decode(
    example: Example,
    shape: tuple[int, ...],
    crop: Callable[[int, int], Box] | None = None,
    tones: Tones = Tones(),  # noqa: B008
) -> np.ndarray:
    """The upright image, or the box that `crop(width, height)` picks, stretched to `shape`."""
    (height, width, channels), content = shape, example.content
    if _is_plain(content) and not crop and np.shape(content) == shape:
        return np.asarray(content)
    with _explained(example.name):
        raster, box = _open(content), None
        if crop and isinstance(raster, Image.Image):
            box = _draft(raster, crop(*raster.size), max(height, width))
        elif crop and isinstance(raster, np.ndarray):
            box = crop(*raster.shape[1::-1])
        raster, orientation = _load(raster, content, tones.background)
        picture = _with_8_bits(raster, tones.bit_depth, example.name)
        if picture.mode != (mode := "L" if channels == 1 else "RGB"):
            picture = picture.convert(mode)
    size = (height, width) if orientation >= 5 else (width, height)
    resampling = Image.Resampling.BILINEAR if crop else Image.Resampling.BICUBIC
    return np.asarray(_upright(picture.resize(size, resampling, box), orientation)).reshape(shape)


def decode_native(example: Example, background: int | None) -> Native:
    content = example.content
    with _explained(example.name):
        raster = _open(content)
        mode = raster.mode if isinstance(raster, Image.Image) else ""
        raster, orientation = _load(raster, content, background)
    if isinstance(raster, Image.Image):
        levels = np.atleast_3d(np.asarray(_upright(raster, orientation)))
    else:
        planes = map(Image.fromarray, np.moveaxis(raster, 2, 0))
        levels = np.dstack([np.asarray(_upright(plane, orientation)) for plane in planes])
        mode = "16-bit grey" if levels.shape[2] == 1 else "16-bit RGB"
    if levels.shape[2] == 3 and _is_grey(levels[len(levels) // 2]) and _is_grey(levels):
        levels = levels[..., :1].copy()
    return Native(levels, mode, orientation in _UPRIGHT)


def to_picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    with explained(f"Cannot decode {name}", "replace or remove it"):
        try:
            yield
        except Image.DecompressionBombError as error:
            cause = f"has more than {MAX_PIXELS:,} pixels; shrink"
            raise UserError(f"{name} {cause} or remove it.") from error
        except Image.UnidentifiedImageError as error:
            cause = f"is none of {', '.join(FORMATS)}; convert"
            raise UserError(f"{name} {cause} or remove it.") from error


def _is_plain(content: bytes | np.ndarray) -> bool:
    return isinstance(content, np.ndarray) and content.dtype == np.uint8


def _is_grey(levels: np.ndarray) -> bool:
    red, green, blue = (levels[..., channel].tobytes() for channel in range(3))
    return red == green == blue


def _open(content: bytes | np.ndarray) -> Raster:
    if isinstance(content, np.ndarray):
        return to_picture(content) if _is_plain(content) else content
    picture = Image.open(io.BytesIO(content), formats=FORMATS)
    if math.prod(picture.size) > MAX_PIXELS:
        raise Image.DecompressionBombError
    # A camera's MPO is a JPEG with previews attached.
    if picture.format != "MPO" and getattr(picture, "is_animated", False):
        raise ValueError("it has several frames, and each image needs a file of its own")
    return picture


def _draft(picture: Image.Image, box: Box, side: int) -> Box:
    """Lets a JPEG decode at 1/2, 1/4 or 1/8 if `box` keeps `side` pixels, and scales `box` too."""
    left, top, right, bottom = box
    width, height = picture.size
    least = math.ceil(width * side / (right - left)), math.ceil(height * side / (bottom - top))
    drafted = picture.draft(None, least)
    scale = drafted[1][2] / width if drafted else 1
    return left * scale, top * scale, right * scale, bottom * scale


def _load(
    raster: Raster, content: bytes | np.ndarray, background: int | None
) -> tuple[Raster, int]:
    """The pixels, opaque and in grey or RGB, and their orientation."""
    if isinstance(raster, np.ndarray):
        return _opaque_levels(raster, background), 1
    lower_bytes = _lower_bytes(raster, content) if isinstance(content, bytes) else None
    raster.load()
    orientation = _orientation(raster) if raster.format else 1
    if lower_bytes is not None:
        levels = np.asarray(raster).astype(np.uint16) << 8 | lower_bytes
        return _opaque_levels(levels, background), orientation
    if raster.mode.startswith(("I", "F")):  # Converting these directly would clip them at 255.
        levels = np.atleast_3d(np.asarray(raster))
        if raster.mode == "F" or levels.min() < 0 or levels.max() >= 2**16:
            raise ValueError("its pixels are not unsigned integers of 8 or 16 bits")
        # Pillow inverts a TIFF whose 0 is white only if it has 8 bits.
        is_negative = getattr(raster, "tag_v2", {}).get(_PHOTOMETRIC) == 0
        return (2**16 - 1 - levels if is_negative else levels).astype(np.uint16), orientation
    if background is not None and raster.has_transparency_data:
        return to_picture(
            _opaque_levels(np.asarray(raster.convert("RGBA")), background)
        ), orientation
    raster.info.pop("transparency", None)  # Or Pillow warns that the palette's is lost.
    return raster if raster.mode in ("L", "RGB") else raster.convert("RGB"), orientation


def _lower_bytes(picture: Any, content: bytes) -> np.ndarray | None:
    """Of 16-bit colour, Pillow reads the upper bytes. The other byte order gives the rest."""

    def swapped(layout: Any) -> Any:
        if isinstance(layout, tuple):
            return swapped(layout[0]), *layout[1:]
        return _DEEP_COLOR.sub(lambda found: found[1] + _OTHER_BYTE[found[2]], layout)

    layout = str(picture.tile[0].args) if picture.tile else ""
    if picture.mode.startswith(("I", "F")) or not _TWO_BYTES.search(layout):
        return None
    if not _DEEP_COLOR.search(layout):
        raise ValueError("it has 16 bits, but is not plain grey, RGB or RGBA")
    again: Any = _open(content)
    again.tile = [tile._replace(args=swapped(tile.args)) for tile in again.tile]
    return np.asarray(again)


def _opaque_levels(levels: np.ndarray, background: int | None) -> np.ndarray:
    """An opacity that is the same everywhere shows no shape, and is dropped."""
    if levels.shape[2] < 4:
        return levels
    colors, opacity = levels[..., :3], levels[..., 3:]
    if background is None or opacity.min() == opacity.max():
        return colors
    full = max(255, 2 ** int(levels.max()).bit_length() - 1)
    share = opacity / np.float32(full)
    return np.rint(colors * share + background * full / 255 * (1 - share)).astype(levels.dtype)


def _orientation(picture: Image.Image) -> int:
    with contextlib.suppress(Exception):  # Broken metadata does not spoil the pixels.
        if (orientation := picture.getexif().get(ExifTags.Base.Orientation)) in _UPRIGHT:
            return orientation
    return 1


def _upright(picture: Image.Image, orientation: int) -> Image.Image:
    return picture.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else picture


def _with_8_bits(raster: Raster, bit_depth: int, name: str) -> Image.Image:
    if isinstance(raster, Image.Image):
        return raster
    used = int(raster.max()).bit_length()
    if (bit_depth, used) == (8, 16):  # Only an image that fills its range has a known scale.
        bit_depth = used
    if used > bit_depth and np.mean(raster >= 2**bit_depth) > _MOST_CLIPPED:
        raise UserError(
            f"{name} reaches {raster.max():,}, and the training images have {bit_depth} bits; "
            f"rescale it to end at {2**bit_depth - 1:,}."
        )
    return to_picture((raster >> (bit_depth - 8)).clip(max=255).astype(np.uint8))
