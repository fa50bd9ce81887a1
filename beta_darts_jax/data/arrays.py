"""Images in arrays: an `.npz` file, or arrays in Python, which become one."""

import bisect
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from beta_darts_jax.data.array_values import as_pixels, as_texts, check_shape
from beta_darts_jax.data.cache import private_folder
from beta_darts_jax.data.image_set import MAX_BYTES, ImageSet
from beta_darts_jax.data.listing import (
    TRAIN,
    Listing,
    Stock,
    check_count,
    file_stamp,
    named_split,
    split_of,
)
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats import npz
from beta_darts_jax.formats.atomic import replacing
from beta_darts_jax.progress import note

_ROLES = {
    **dict.fromkeys(("images", "image", "imgs", "x", "data", "arr0"), "images"),
    **dict.fromkeys(("labels", "label", "y", "targets", "target", "arr1"), "labels"),
    **dict.fromkeys(("groups", "group"), "groups"),
    **dict.fromkeys(("splits", "split"), "splits"),
    **dict.fromkeys(("classnames", "classes", "labelnames"), "class_names"),
}
_GIVEN = "the data"
Keys = dict[int, dict[str, str]]
"""For each split, the key of each role."""


def list_npz(path: Path) -> Listing:
    stamp, shapes = file_stamp(str(path), path.stat()), npz.read_shapes(path)
    keys = _find_keys(str(path), {key: shape for key, (shape, _) in shapes.items()})
    used = [key for roles in keys.values() for key in roles.values()]
    if unused := [key for key in shapes if key not in used]:
        note(f"Ignored {', '.join(unused):.200} in {path}.")
    return _list_arrays(str(path), npz.read_arrays(path, used, MAX_BYTES), keys, stamp)


def from_arrays(
    images: Any, labels: Any, *, groups: Any = None, splits: Any = None, class_names: Any = None
) -> str:
    """Stores arrays in the cache, and returns a path that `data=` takes.

    Args:
        images: [n, height, width] or [n, height, width, channels].
        labels: Whole numbers or text.
        groups: For each image, a patient or the like, whose images stay on one side of a split.
        splits: For each image, train, val or test. Unset: they are made.
        class_names: Of the labels 0, 1, 2, …
    """
    optional = {"groups": groups, "splits": splits, "class_names": class_names}
    given = {key: value for key, value in optional.items() if value is not None}
    return _store({"images": images, "labels": labels} | given)


def as_source(value: Any) -> str:
    """A source's name for a path, `(images, labels)`, Keras's two pairs, or an `.npz`'s keys."""
    match value:
        case str() | os.PathLike():
            return str(os.fspath(value))
        case Mapping():
            return _store(value)
        case (tuple((x_train, y_train)), tuple((x_test, y_test))):
            return _store(dict(x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test))
        case (images, labels):
            return from_arrays(images, labels)
    raise UserError(
        f"data is a {type(value).__name__}; give a name, a path, (images, labels), or a mapping "
        "with keys such as train_images and train_labels."
    )


def with_source(settings: dict[str, Any]) -> dict[str, Any]:
    """`settings`, with any arrays given as `data` stored and named."""
    data = settings.get("data")
    return settings if data is None else settings | {"data": as_source(data)}


def list_sets(train: ImageSet, test: ImageSet) -> Listing:
    arrays = dict(
        x_train=train.images, y_train=train.labels, x_test=test.images, y_test=test.labels
    )
    keys = _find_keys(train.name, {key: array.shape for key, array in arrays.items()})
    return _list_arrays(train.name, arrays, keys, train.fingerprint + test.fingerprint)


def _store(given: Mapping[str, Any]) -> str:
    arrays = {str(key): _as_array(key, value) for key, value in given.items()}
    keys = _find_keys(_GIVEN, {key: array.shape for key, array in arrays.items()})
    for key in arrays.keys() - {key for roles in keys.values() for key in roles.values()}:
        raise UserError(f"data has the unknown key {key!r}; remove it.")
    if sum(array.nbytes for array in arrays.values()) > MAX_BYTES:
        raise UserError(
            f"data takes more than {MAX_BYTES >> 30} GiB; give uint8 images, or class folders."
        )
    _list_arrays(_GIVEN, arrays, keys, "")
    digest = hashlib.sha256()
    for key, array in sorted(arrays.items()):
        digest.update(repr((key, array.shape, array.dtype.str)).encode())
        digest.update(array.ravel().view(np.uint8).data)
    path = private_folder("arrays") / f"{digest.hexdigest()[:16]}.npz"
    if not path.exists():
        with replacing(path) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    return str(path)


def _as_array(key: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.hasobject:
            if any(each is None or each != each for each in array.flat if np.ndim(each) == 0):
                raise UserError(f"{key} has missing values; fill them in, or remove those images.")
            array = np.array(array.tolist())
        if not array.dtype.hasobject:
            return array
    except UserError:
        raise
    except ValueError:
        pass
    raise UserError(f"{key} is not one array of numbers or text; images must all have one size.")


def _find_keys(name: str, shapes: Mapping[str, tuple[int, ...]]) -> Keys:
    """Reads keys such as `images`, `train_images` and `x_train`, and checks the images' shapes."""
    keys: Keys = {}
    for key in shapes:
        words = re.split(r"[-_ ]", key.lower())
        split = next((s for s in map(split_of, words) if s is not None), TRAIN)
        role = _ROLES.get("".join(word for word in words if split_of(word) is None))
        if role and (other := keys.setdefault(split, {}).setdefault(role, key)) != key:
            raise UserError(f"{other} and {key} in {name} both seem to be {role}; keep one.")
    if TRAIN not in keys or not all({"images", "labels"} <= each.keys() for each in keys.values()):
        raise UserError(
            f"{name} has the keys {', '.join(shapes) or 'none':.200}; each split needs images and "
            "labels, as in images/labels, train_images/train_labels or x_train/y_train."
        )
    if len(keys) > 1 and any("splits" in roles for roles in keys.values()):
        raise UserError(f"{name} has both an array of splits and keys for each split; keep one.")
    if len({"groups" in roles for roles in keys.values()}) > 1:
        raise UserError(f"{name} has groups for only some of its splits; give them for all.")
    for roles in keys.values():
        check_shape(f"{roles['images']} in {name}", shapes[roles["images"]])
    check_count(name, sum(shapes[roles["images"]][0] for roles in keys.values()))
    return dict(sorted(keys.items()))


def _list_arrays(name: str, arrays: Mapping[str, np.ndarray], keys: Keys, stamp: str) -> Listing:
    image_keys = [roles["images"] for roles in keys.values()]
    parts = [as_pixels(f"{key} in {name}", arrays[key]) for key in image_keys]
    counts = list(map(len, parts))
    starts = [0, *itertools.accumulate(counts)]

    def locate(index: int) -> tuple[int, int]:
        part = bisect.bisect_right(starts, index) - 1
        return part, index - starts[part]

    def image_name(index: int) -> str:
        part, place = locate(index)
        return f"{image_keys[part]}[{place}] in {name}"

    def pixels(index: int) -> np.ndarray:
        part, place = locate(index)
        return parts[part][place]

    def column(role: str) -> list[str]:
        return [
            text
            for roles, count in zip(keys.values(), counts, strict=True)
            if (key := roles.get(role))
            for text in as_texts(f"{key} in {name}", arrays[key], count, role == "labels")
        ]

    labels, class_names = column("labels"), None
    if key := keys[TRAIN].get("class_names"):
        class_names = as_texts(f"{key} in {name}", arrays[key].ravel(), arrays[key].size)
        labels = _named(name, labels, class_names)
    splits = list(map(named_split, column("splits"))) or np.repeat(list(keys), counts)
    stock = Stock(starts[-1], image_name, pixels, stamp, sum(part.nbytes for part in parts))
    return Listing.of(name, stock, labels, splits, column("groups"), class_names)


def _named(name: str, labels: Iterable[str], class_names: list[str]) -> list[str]:
    """Labels are the names themselves, or their places."""
    if len(set(class_names)) < len(class_names):
        raise UserError(f"The class names of {name} repeat; give each class its own.")
    if set(labels := list(labels)) <= set(class_names):
        return labels
    names = {str(place): each for place, each in enumerate(class_names)}
    for label in sorted(set(labels) - names.keys()):
        raise UserError(
            f"{name} has the label {label}, but its class names are for 0 to {len(names) - 1}; "
            "number the labels from 0."
        )
    return [names[label] for label in labels]
