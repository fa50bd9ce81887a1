"""Finding image files in folders, and ImageNet's ROOT/SPLIT/CLASS/FILE."""

import bisect
import contextlib
import hashlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from beta_darts_jax.data.decoding import Example
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note, progress_bar

MAX_IMAGES = 2_000_000
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".tif", ".tiff", ".webp"),
)
_LITTER = ("._", ".ds_store", "thumbs.db", "desktop.ini", "__macosx")
"""How the names start of what file managers leave behind."""


class Walk:
    """Finds images, and counts what it passes over."""

    def __init__(self) -> None:
        self.skipped, self.first_skipped = 0, ""

    def entries(self, folder: Path | str) -> Iterator[os.DirEntry[str]]:
        """The folders and images in `folder`. The rest is counted, unless it is litter."""
        with os.scandir(folder) as entries:
            for entry in entries:
                if _is_folder(entry) or _is_image(entry):
                    yield entry
                elif not entry.name.lower().startswith(_LITTER):
                    self.skipped += 1
                    self.first_skipped = self.first_skipped or entry.path

    def images(self, folder: Path | str) -> Iterator[os.DirEntry[str]]:
        """At any depth."""
        for entry in self.entries(folder):
            if entry.is_dir():
                yield from self.images(entry.path)
            else:
                yield entry

    def class_folders(self, folder: Path) -> list[Path]:
        entries = sorted(self.entries(folder), key=lambda entry: entry.name)
        for entry in entries:
            if not entry.is_dir():
                raise UserError(
                    f"{entry.path} is in no class folder; move each image to {folder}/CLASS/, or "
                    "list the images in a CSV manifest. (For ImageNet's val/, run valprep.sh.)"
                )
        return [Path(entry.path) for entry in entries]

    def class_images(self, folder: Path) -> list[os.DirEntry[str]]:
        """Sorted, and at least one."""
        found = list(itertools.islice(self.images(folder), MAX_IMAGES + 1))
        if not found:
            raise UserError(f"{folder} holds no image (.jpg, .png, …); add some or remove it.")
        return sorted(found, key=lambda entry: os.fsencode(entry.path))


@contextlib.contextmanager
def walking(root: Path | str) -> Iterator[Walk]:
    """Explains what cannot be read, and ends with a note on what was skipped."""
    try:
        yield (walk := Walk())
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename} ({error.strerror}); mend or remove it."
        ) from error
    if walk.skipped:
        note(
            f"Skipped {walk.skipped:,} in {root} as hidden or not named like a supported image, "
            f"such as {walk.first_skipped}."
        )


def read_file(path: Path | str, label: int = 0) -> Example:
    try:
        with open(path, "rb") as file:  # noqa: PTH123  A `Path` costs more than the reading.
            return Example(str(path), file.read(), label)
    except OSError as error:
        raise UserError(f"Cannot read {path} ({error.strerror}); restore it.") from error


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
        return tuple(sorted(entry.name for entry in entries if _is_folder(entry)))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir() and not entry.name.startswith((".", "__MACOSX"))


def _is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(_SUFFIXES) and not entry.name.startswith(".")
