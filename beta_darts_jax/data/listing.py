"""What a folder, a manifest, an `.npz` or a TFDS set says about its images."""

import dataclasses
import hashlib
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from beta_darts_jax.data.decoding import Example
from beta_darts_jax.data.folders import MAX_IMAGES, read_file
from beta_darts_jax.data.visiting import refuse_unreadable
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note

TRAIN, VALID, TEST = range(3)
SPLIT_NAMES = "train", "valid", "test"
MAX_CLASSES, MAX_FILE_BYTES = 10_000, 2**30
_SPLIT = re.compile(
    r"(?:(train|trn)|(val|valid|validation|validate|dev|eval|evaluation)|(test|tst))"
    r"(?:ing)?(?:[-_ ]?(?:set|data|images))?"
)
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


@dataclasses.dataclass(frozen=True, eq=False)
class Stock:
    """Images in the order in which they are stored."""

    count: int
    name: Callable[[int], str]
    content: Callable[[int], bytes | np.ndarray]
    """Any number of threads may call it."""
    stamp: str
    """Changes whenever an image or the order may have."""
    stored_bytes: int

    @classmethod
    def of_files(cls, paths: Sequence[str]) -> Stock:
        stamp, stored_bytes = stamp_files(paths)
        name = paths.__getitem__
        return cls(len(paths), name, lambda i: read_file(paths[i]).content, stamp, stored_bytes)

    def read(self, index: int, label: int = 0) -> Example:
        return Example(self.name(index), self.content(index), label)


@dataclasses.dataclass(frozen=True, eq=False)
class Listing:
    name: str
    stock: Stock
    class_names: tuple[str, ...]
    labels: np.ndarray
    splits: np.ndarray
    """The given ones. All are `TRAIN` if none is given."""
    groups: np.ndarray | None

    @classmethod
    def of(
        cls,
        name: str,
        stock: Stock,
        labels: Sequence[str],
        splits: Sequence[int] | np.ndarray | None = None,
        groups: Sequence[str] | None = None,
        class_order: Sequence[str] | None = None,
    ) -> Listing:
        """Numbers the classes and groups, and checks them against the splits."""
        check_count(name, stock.count)
        class_names, numbers = _numbered(labels, class_order)
        given = np.zeros(stock.count, np.int8) if splits is None else np.asarray(splits, np.int8)
        _check_classes(name, class_names, numbers, given)
        grouped = _numbered_groups(name, groups, given) if groups else None
        return cls(name, stock, class_names, numbers, given, grouped)

    def example(self, index: int) -> Example:
        return self.stock.read(index, int(self.labels[index]))


def split_of(text: str) -> int | None:
    """`TRAIN`, `VALID` or `TEST`, for any of their usual spellings."""
    found = _SPLIT.fullmatch(text.strip().lower())
    return found.lastindex - 1 if found and found.lastindex else None


def named_split(text: str) -> int:
    if (split := split_of(text)) is None:
        raise UserError(f"The split is {text!r:.40}; write train, val or test.")
    return split


def check_count(name: str, count: int) -> None:
    if not count:
        raise UserError(f"{name} holds no image; check that it is the right one.")
    if count > MAX_IMAGES:
        raise UserError(f"{name} has more than {MAX_IMAGES:,} images; use a part of them.")


def stamp_files(paths: Sequence[str]) -> tuple[str, int]:
    """A hash of the files' names, sizes and times, and their total size."""
    digest, total, faults = hashlib.sha256(), 0, []
    for path in paths:
        try:
            facts = os.stat(path)  # noqa: PTH116  A `Path` costs more than the call.
        except OSError, ValueError:
            faults.append(f"{path!r:.250} cannot be found; restore it, or correct its name.")
            continue
        if not stat.S_ISREG(facts.st_mode):
            faults.append(f"{path} is not a file; name an image.")
        elif facts.st_size > MAX_FILE_BYTES:
            faults.append(f"{path} is larger than {MAX_FILE_BYTES >> 30} GiB; shrink it.")
        digest.update(file_stamp(path, facts).encode())
        total += facts.st_size
    refuse_unreadable(faults, len(paths))
    return digest.hexdigest(), total


def file_stamp(path: str, facts: os.stat_result) -> str:
    return repr((path, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))


def _numbered(
    texts: Sequence[str], order: Sequence[str] | None = None
) -> tuple[tuple[str, ...], np.ndarray]:
    """The distinct names, and the place of each text among them."""
    cleaned = {text: _clean(text) for text in set(texts)}
    used = set(cleaned.values())
    names = [n for n in dict.fromkeys(map(_clean, order)) if n in used] if order else _sorted(used)
    places = {name: place for place, name in enumerate(names)}
    numbers = {text: places[name] for text, name in cleaned.items()}
    return tuple(names), np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))


def _clean(text: str) -> str:
    printable = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", printable).strip()


def _sorted(names: Iterable[str]) -> list[str]:
    names = sorted(names)
    return sorted(names, key=float) if all(map(_NUMBER.fullmatch, names)) else names


def _check_classes(name: str, names: Sequence[str], labels: np.ndarray, splits: np.ndarray) -> None:
    if TRAIN not in splits:
        raise UserError(f"{name} has no train split; give one, or give no splits at all.")
    if "" in names:
        raise UserError(f"{name} has an image with an empty label; label or remove it.")
    if not 2 <= len(names) <= MAX_CLASSES:
        found = f"only the class {names[0]!r}" if len(names) == 1 else f"{len(names):,} classes"
        raise UserError(f"{name} has {found}; it needs from 2 to {MAX_CLASSES:,}.")
    for label in np.setdiff1d(labels, labels[splits == TRAIN]):
        split = SPLIT_NAMES[splits[labels == label][0]]
        raise UserError(
            f"The {split} split of {name} has the class {names[label]!r}, which train lacks; "
            "correct its spelling, or give it training images."
        )
    folded: dict[str, str] = {}
    for each in (each for each in names if len(each) > 1):  # The letters a and A do differ.
        if (other := folded.setdefault(each.casefold(), each)) != each:
            raise UserError(
                f"{name} has the classes {other!r} and {each!r}; spell them alike if they are one, "
                "or let them differ in more than case."
            )


def _numbered_groups(name: str, texts: Sequence[str], splits: np.ndarray) -> np.ndarray:
    """`P17` is `p17`, since parting them could leak. An image without a group gets its own."""
    names, groups = _numbered([unicodedata.normalize("NFKC", text).casefold() for text in texts])
    if "" in names:
        alone = np.flatnonzero(groups == names.index(""))
        groups[alone] = len(names) + np.arange(len(alone))
        note(f"{len(alone):,} images of {name} have no group, so each counts as one.")
    crossing = crossings(groups, splits)
    if crossing.any():
        first = int(crossing.argmax())
        sides = " and ".join(
            SPLIT_NAMES[each] for each in np.unique(splits[groups == groups[first]])
        )
        raise UserError(
            f"{len(np.unique(groups[crossing])):,} group(s) of {name} cross its splits, such as "
            f"{texts[first]!r} in {sides}; keep each on one side, or give no splits."
        )
    return groups


def crossings(kinds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each image, whether another of its kind has another value."""
    one_value = np.zeros(kinds.max() + 1, values.dtype)
    one_value[kinds] = values
    return np.isin(kinds, kinds[values != one_value[kinds]])
