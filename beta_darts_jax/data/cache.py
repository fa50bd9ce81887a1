"""Keeps what was decoded from a user's images, where only that user can read it."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import PIL

from beta_darts_jax.config.home import home
from beta_darts_jax.formats.atomic import replacing
from beta_darts_jax.progress import note

_VERSION = 1  # Raise it when decoding changes.


def private_folder(name: str) -> Path:
    (folder := home().absolute() / name).mkdir(0o700, parents=True, exist_ok=True)
    return folder


def cached(source: str, stamp: str, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The array `name` of a source. Storing it removes those of the source's other stamps."""
    owner, state = _short(source), _short(f"{stamp} {_VERSION} {PIL.__version__}")
    path = home() / "images" / f"{owner}-{state}-{name}.npy"
    with contextlib.suppress(Exception):  # Missing or damaged.
        return np.asarray(np.load(path, "r"))
    array = compute()
    try:
        for old in private_folder("images").glob(f"*{owner}-*"):
            if state not in old.name:
                old.unlink(missing_ok=True)
        with replacing(path) as file:
            np.save(file, array)
    except OSError as error:
        note(f"Cannot cache in {path.parent} ({error.strerror}), so the next load is as slow.")
    return array


def _short(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
