"""Finding image files in folders."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from beta_darts_jax.data.decoding import Example
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note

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
                if is_folder(entry) or _is_image(entry):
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


def is_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir() and not entry.name.startswith((".", "__MACOSX"))


def _is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(_SUFFIXES) and not entry.name.startswith(".")
