"""Reads NumPy's `.npz` files, with a limit that is checked before anything is inflated."""

import contextlib
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.damage import explained


def read_shapes(path: Path) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """Each array's shape and type, from its header alone."""
    found = {}
    with _archive(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as file:
                    is_first = npy.read_magic(file) == (1, 0)
                    read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
                    shape, _, dtype = read(file)
                found[name.removesuffix(".npy")] = shape, dtype
    return found


def read_arrays(path: Path, keys: list[str], most_bytes: int) -> dict[str, np.ndarray]:
    """Never unpickles."""
    shapes = read_shapes(path)
    for key in keys:
        if shapes[key][1].hasobject:
            raise UserError(
                f"{key} in {path} holds Python objects, which are unsafe to read; save it as "
                "numbers, or as text with .astype(str)."
            )
    size = sum(abs(math.prod(shapes[key][0])) * shapes[key][1].itemsize for key in keys)
    if size > most_bytes:
        raise UserError(
            f"{path} holds {size / 2**30:,.1f} GiB, and the limit is {most_bytes / 2**30:.0f} GiB; "
            "save the images as uint8, or as files in class folders."
        )
    with _archive(path) as archive:
        return {key: npy.read_array(archive.open(f"{key}.npy"), allow_pickle=False) for key in keys}


@contextlib.contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    remedy = "save it again with numpy.savez"
    with explained(f"Cannot read {path}", remedy), zipfile.ZipFile(path) as archive:
        yield archive
