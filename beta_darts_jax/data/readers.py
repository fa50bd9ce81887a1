"""The sources that `--data NAME:ARGUMENT` names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

Reader = Callable[[str, Path | None], Any]
"""`read(argument, data_dir)` gives a `Listing`, or a path or arrays as `data=` takes them."""


def _tfds(name: str, data_dir: Path | None) -> Any:
    from beta_darts_jax.data.tfds import list_tfds

    return list_tfds(name, data_dir)


READERS: dict[str, Reader] = {"tfds": _tfds}
