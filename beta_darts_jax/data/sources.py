"""From the name of a source to its images."""

import re
from importlib import resources
from pathlib import Path
from typing import get_args

import numpy as np
from PIL import Image

from beta_darts_jax.config.shared import IMAGENET, SAMPLE, is_imagenet
from beta_darts_jax.config.spaces import DEFAULT_SPACE
from beta_darts_jax.data.arrays import list_sets
from beta_darts_jax.data.image_set import ImageSet, Split, check_split
from beta_darts_jax.data.listing import TRAIN
from beta_darts_jax.data.official import CIFAR10, OFFICIAL, read_official
from beta_darts_jax.data.own import OwnData
from beta_darts_jax.errors import UserError


def is_own(source: str) -> bool:
    """Whether `source` is anything but an official set, whose name wins over a path."""
    if source.startswith("tfds:"):
        return _set_name(source) not in OFFICIAL and not is_imagenet(source)
    return source not in (SAMPLE, IMAGENET, *OFFICIAL)


def refuse_inside(source: str, path: Path, option: str) -> None:
    """What is written into a folder of images would be read as some of them."""
    folder = Path(source).expanduser()
    if is_own(source) and folder.is_dir() and path.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{path} would lie among the images of {source}; choose another {option}.")


def refuse_own_settings(source: str, data_like: str | None, test_share: float | None) -> None:
    for name, value in {"data_like": data_like, "test_share": test_share}.items():
        if value is not None:
            raise UserError(f"{name} is for your own images, and data is {source}; drop it.")


def load_images(
    source: Path | str = SAMPLE,
    data_dir: Path | str | None = None,
    *,
    split: Split = "train",
    image_size: int | None = None,
) -> ImageSet:
    """Reads one split of any source but `imagenet`. Own images keep their order."""
    check_split(split)
    source, location = str(source), None if data_dir is None else Path(data_dir).expanduser()
    if is_own(source):
        own = OwnData.open(source, location)
        parts = [own.indices(TRAIN), *([own.test_indices()] if split == "test" else [])]
        return own.load(own.shape(image_size, DEFAULT_SPACE), *map(np.sort, parts))[-1]
    if source == SAMPLE:
        if location:
            raise UserError(
                f"data_dir is {location}, but {SAMPLE} is bundled and reads no folder; "
                "name the data set, as in --data cifar10."
            )
        return _read_sample(split).resized(image_size)
    if source in OFFICIAL:
        return read_official(OFFICIAL[source], location, split).resized(image_size)
    if source.startswith("tfds:"):
        from beta_darts_jax.data.tfds import read_tfds

        return read_tfds(source.removeprefix("tfds:"), location, split, image_size)
    raise UserError(
        f"{IMAGENET} is streamed and never loaded whole; give it to `search` or `train`."
    )


def open_whole(
    source: str, data_dir: Path | None, data_like: str | None, test_share: float | None
) -> OwnData:
    """All splits of any source but ImageNet, with every image checked."""
    if is_own(source):
        return OwnData.open(source, data_dir, data_like, test_share)
    refuse_own_settings(source, data_like, test_share)
    if is_imagenet(source):
        raise UserError(f"{source} is too large to summarise; give a folder with a part of it.")
    listing = list_sets(*(load_images(source, data_dir, split=s) for s in get_args(Split)))
    return OwnData.of(listing, CIFAR10.name if source == SAMPLE else _set_name(source), None)


def _set_name(source: str) -> str:
    return re.split("[/:]", source.removeprefix("tfds:"))[0]


def _read_sample(split: Split) -> ImageSet:
    """The images are stacked in one PNG, and their classes cycle from 0 to 9."""
    with resources.files(__package__).joinpath(f"{SAMPLE}-{split}.png").open("rb") as file:
        images = np.asarray(Image.open(file)).reshape(-1, CIFAR10.side, CIFAR10.side, 3)
    labels = np.arange(len(images), dtype=np.int32) % CIFAR10.classes
    fraction = len(images) / CIFAR10.counts[split]
    return ImageSet(SAMPLE, images, labels, CIFAR10.classes, CIFAR10.preprocessing, True, fraction)
