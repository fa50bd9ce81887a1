"""New images for a trained model, decoded as its scored images were."""

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from beta_darts_jax.data.crops import central_box
from beta_darts_jax.data.decoding import decode
from beta_darts_jax.data.folders import read_file, walking
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.visiting import visit_all
from beta_darts_jax.errors import UserError

AnyPath = str | os.PathLike[str]


def list_inputs(paths: Iterable[AnyPath] | AnyPath) -> list[str]:
    """Files, and the images at any depth in folders."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not (files := [file for path in given for file in _files(Path(path).expanduser())]):
        raise UserError("No image is named; give files, or folders that hold some.")
    return files


def read_inputs(
    paths: Iterable[AnyPath] | AnyPath,
    shape: tuple[int, ...],
    preprocessing: Preprocessing,
    central_crop: bool,
) -> tuple[list[str], np.ndarray]:
    """The names and uint8 pixels of the files that `list_inputs` finds."""
    files = list_inputs(paths)
    images = np.empty((len(files), *shape), np.uint8)
    _decode_each(files, shape, preprocessing, central_crop, images.__setitem__)
    return files, images


def check_inputs(
    files: list[str], shape: tuple[int, ...], preprocessing: Preprocessing, central_crop: bool
) -> None:
    """Refuses what `read_inputs` would, and holds no pixels."""
    _decode_each(files, shape, preprocessing, central_crop, lambda *_: None)


def describe_decoding(
    shape: tuple[int, ...], preprocessing: Preprocessing, central_crop: bool
) -> str:
    """What `read_inputs` does, for someone who has only an exported model."""
    (height, width, channels), (bit_depth, background) = shape, preprocessing.tones
    sentences = [
        "Turn the image upright as its EXIF orientation says.",
        "Drop any transparency."
        if background is None
        else f"Lay an image with transparent parts on grey of level {background}.",
        f"Divide the levels of a 16-bit image by {2 ** (bit_depth - 8)}, round down, clip at 255."
        if bit_depth > 8
        else "Scale a deeper image to 8 bits.",
        "Convert to 8-bit grey (0.299 R + 0.587 G + 0.114 B)."
        if channels == 1
        else "Convert to 8-bit RGB.",
        f"Resize the shorter side to {round(height * 256 / 224)} pixels with Pillow's bilinear "
        f"filter, and take the central {height} by {width}."
        if central_crop
        else f"Stretch the whole image to {height} by {width} pixels with Pillow's bicubic filter.",
    ]
    return " ".join(sentences)


def _decode_each(
    files: list[str], shape: tuple[int, ...], preprocessing: Preprocessing, central_crop: bool,
    keep: Callable[[int, np.ndarray], None],
) -> None:  # fmt: skip
    crop = functools.partial(central_box, shape[0]) if central_crop else None

    def read(index: int) -> None:
        keep(index, decode(read_file(files[index]), tuple(shape), crop, preprocessing.tones))

    visit_all(read, len(files), "Reading images", threaded=True)


def _files(path: Path) -> list[str]:
    if path.is_file():
        return [str(path)]
    if not path.is_dir():
        raise UserError(f"{path} is neither a file nor a folder; check its name.")
    with walking(path) as walk:
        found = sorted(entry.path for entry in walk.images(path))
    if not found:
        raise UserError(f"{path} holds no image (.jpg, .png, …); name another folder.")
    return found
