"""Image files in folders: ROOT/SPLIT/CLASS/FILE, or ROOT/CLASS/FILE for a training split alone."""

import bisect
import hashlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from beta_darts_jax.data.decoding import Example
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note, progress_bar

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".tif", ".tiff", ".webp"),
)
_LITTER = ("._", ".ds_store", "thumbs.db", "desktop.ini", "__macosx")
"""How the names start of what file managers leave behind."""
_LIKE_SPLITS = re.compile(r"(train|test|val|valid|validation|eval)(ing)?([-_ ]?(set|data))?")


class ClassFolders:
    """The first of `splits` that `root` holds, its classes numbered as in `train`."""

    def __init__(self, root: Path, splits: tuple[str, ...]) -> None:
        self._skipped, self._first_skipped = 0, ""
        try:
            training, self._folder = _split_folder(root, ("train",)), _split_folder(root, splits)
            self.class_names = _class_names(training)
            fewest = 2 if self._folder == training else 1
            self._files, self.listing = self._list(self._present_classes(fewest))
        except OSError as error:
            raise UserError(
                f"Cannot read {error.filename} ({error.strerror}); mend or remove it."
            ) from error
        self._starts = [0, *itertools.accumulate(map(len, self._files))]
        if self._skipped:
            note(
                f"Skipped {self._skipped:,} in {self._folder} as hidden or not named like a "
                f"supported image, such as {self._first_skipped}."
            )

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Example:
        label = bisect.bisect_right(self._starts, index) - 1
        file = os.fsdecode(self._files[label][index - self._starts[label]])
        path = self._folder.joinpath(self.class_names[label], file)
        try:
            return Example(str(path), path.read_bytes(), label)
        except OSError as error:
            raise UserError(f"Cannot read {path} ({error.strerror}); restore it.") from error

    @property
    def labels(self) -> np.ndarray:
        return np.repeat(np.arange(len(self._files)), np.diff(self._starts))

    def _present_classes(self, fewest: int) -> set[str]:
        present = set()
        for entry in self._entries(self._folder):
            if not entry.is_dir():
                raise UserError(
                    f"{entry.path} is in no class folder; move each image to {self._folder}/CLASS/ "
                    "(ImageNet's val/ comes unsorted, and valprep.sh sorts it)."
                )
            if entry.name not in self.class_names:
                raise UserError(
                    f"{entry.path} is a class that train/ lacks; rename it or remove it."
                )
            present.add(entry.name)
        if len(present) < fewest:
            raise UserError(
                f"{self._folder} has {len(present)} class folders and needs at least {fewest}; "
                f"put the images in {self._folder}/CLASS/."
            )
        return present

    def _list(self, present: set[str]) -> tuple[list[np.ndarray], str]:
        """Each class's file names, packed, and a hash of all names and sizes."""
        files, digest = [], hashlib.sha256()
        for name in progress_bar(
            f"Listing {self._folder}", iterable=self.class_names, unit="class", delay=2
        ):
            found = sorted(self._images(self._folder / name)) if name in present else []
            if name in present and not found:
                raise UserError(
                    f"{self._folder / name} holds no image (.jpg, .png, …); add some or remove it."
                )
            files.append(np.array([file for file, _ in found], np.bytes_))
            digest.update(repr(found).encode())
        return files, digest.hexdigest()

    def _images(self, folder: Path, prefix: str = "") -> Iterator[tuple[bytes, int]]:
        """The relative path and the size of each image, at any depth."""
        for entry in self._entries(folder):
            if entry.is_dir():
                yield from self._images(folder / entry.name, f"{prefix}{entry.name}/")
            elif size := entry.stat().st_size:
                yield os.fsencode(prefix + entry.name), size
            else:
                raise UserError(f"{entry.path} is empty; replace or remove it.")

    def _entries(self, folder: Path) -> Iterator[os.DirEntry[str]]:
        """The folders and images in `folder`. The rest is counted, unless it is litter."""
        with os.scandir(folder) as entries:
            for entry in entries:
                if _is_folder(entry) or _is_image(entry):
                    yield entry
                elif not entry.name.lower().startswith(_LITTER):
                    self._skipped += 1
                    self._first_skipped = self._first_skipped or entry.path


def _split_folder(root: Path, splits: tuple[str, ...]) -> Path:
    for split in splits:
        if (root / split).is_dir():
            return root / split
    if "train" in splits and root.is_dir():
        names = _class_names(root)
        if names and not any(_LIKE_SPLITS.fullmatch(name.lower()) for name in names):
            return root
    remedy = "name the folder that holds train/" if "train" in splits else "give --holdout 0.1"
    raise UserError(
        f"{root} has no {' or '.join(f'{split}/' for split in splits)} folder; "
        f"put the images in {root / splits[0]}/CLASS/, or {remedy}."
    )


def _class_names(folder: Path) -> tuple[str, ...]:
    with os.scandir(folder) as entries:
        return tuple(sorted(entry.name for entry in entries if _is_folder(entry)))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir() and not entry.name.startswith((".", "__MACOSX"))


def _is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(_SUFFIXES) and not entry.name.startswith(".")
