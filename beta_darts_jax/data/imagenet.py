"""ImageNet's ROOT/SPLIT/CLASS/FILE, listed without reading an image."""

import bisect
import hashlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from beta_darts_jax.data.decoding import Example
from beta_darts_jax.data.folders import Walk, is_folder, read_file, walking
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import progress_bar


class ClassFolders:
    """The first of `splits` that `root` holds, its classes numbered as in `train`."""

    def __init__(self, root: Path, splits: tuple[str, ...]) -> None:
        with walking(root) as walk:
            training, self._folder = _split_folder(root, ("train",)), _split_folder(root, splits)
            self.class_names = _class_names(training)
            fewest = 2 if self._folder == training else 1
            self._files, self.listing = self._list(walk, self._present_classes(walk, fewest))
        self._starts = [0, *itertools.accumulate(map(len, self._files))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Example:
        label = bisect.bisect_right(self._starts, index) - 1
        file = os.fsdecode(self._files[label][index - self._starts[label]])
        return read_file(self._folder.joinpath(self.class_names[label], file), label)

    @property
    def labels(self) -> np.ndarray:
        return np.repeat(np.arange(len(self._files)), np.diff(self._starts))

    def _present_classes(self, walk: Walk, fewest: int) -> set[str]:
        present = {folder.name for folder in walk.class_folders(self._folder)}
        for name in sorted(present.difference(self.class_names)):
            raise UserError(
                f"{self._folder / name} is a class that train/ lacks; rename it or remove it."
            )
        if len(present) < fewest:
            raise UserError(
                f"{self._folder} has {len(present)} class folders and needs at least {fewest}; "
                f"put the images in {self._folder}/CLASS/."
            )
        return present

    def _list(self, walk: Walk, present: set[str]) -> tuple[list[np.ndarray], str]:
        """Each class's file names, packed, and a hash of all names and sizes."""
        files, digest = [], hashlib.sha256()
        for name in progress_bar(
            f"Listing {self._folder}", iterable=self.class_names, unit="class", delay=2
        ):
            found = list(_sized(walk, self._folder / name)) if name in present else []
            files.append(np.array([file for file, _ in found], np.bytes_))
            digest.update(repr(found).encode())
        return files, digest.hexdigest()


def _sized(walk: Walk, folder: Path) -> Iterator[tuple[bytes, int]]:
    """The relative path and the size of each image."""
    start = len(str(folder)) + 1
    for entry in walk.class_images(folder):
        if not (size := entry.stat().st_size):
            raise UserError(f"{entry.path} is empty; replace or remove it.")
        yield os.fsencode(entry.path[start:].replace(os.sep, "/")), size


def _split_folder(root: Path, splits: tuple[str, ...]) -> Path:
    for split in splits:
        if (root / split).is_dir():
            return root / split
    if "train" in splits and root.is_dir():
        names = _class_names(root)
        if names and not {"test", "val", "validation"} & {name.lower() for name in names}:
            return root
    remedy = "name the folder that holds train/" if "train" in splits else "give --holdout 0.1"
    raise UserError(
        f"{root} has no {' or '.join(f'{split}/' for split in splits)} folder; "
        f"put the images in {root / splits[0]}/CLASS/, or {remedy}."
    )


def _class_names(folder: Path) -> tuple[str, ...]:
    with os.scandir(folder) as entries:
        return tuple(sorted(entry.name for entry in entries if is_folder(entry)))
