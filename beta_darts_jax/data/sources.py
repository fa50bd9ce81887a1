"""From the name of a source to its images."""

import re
from importlib import resources
from pathlib import Path

import numpy as np
from PIL import Image

from beta_darts_jax.config.shared import IMAGENET, SAMPLE, is_imagenet
from beta_darts_jax.data.image_set import ImageSet, Split, check_split
from beta_darts_jax.data.official import CIFAR10, OFFICIAL, read_official
from beta_darts_jax.errors import UserError


def is_own(source: str) -> bool:
    """Whether `source` is a path, or a TFDS set that has no official treatment."""
    if source.startswith("tfds:"):
        return re.split("[/:]", source)[1] not in OFFICIAL and not is_imagenet(source)
    return source not in (SAMPLE, IMAGENET, *OFFICIAL)


def must_stream(source: str) -> bool:
    """Whether only a catalogue can read `source`. A set's name wins over a folder's."""
    if source in ("", SAMPLE, *OFFICIAL) or source.startswith("tfds:"):
        return False
    return source == IMAGENET or Path(source).expanduser().is_dir()


def load_images(
    source: str = SAMPLE,
    data_dir: Path | str | None = None,
    *,
    split: Split = "train",
    image_size: int | None = None,
) -> ImageSet:
    """Reads one split of `cifar10-sample`, an official data set or `tfds:NAME`."""
    check_split(split)
    source, location = str(source), None if data_dir is None else Path(data_dir).expanduser()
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
    choices = f"{SAMPLE}, {', '.join(OFFICIAL)}, tfds:NAME"
    if must_stream(source):
        raise UserError(
            f"data is {source!r}, which is streamed and never loaded whole; give it to `search` or "
            f"`train`, or choose one of {choices}."
        )
    raise UserError(
        f"data is {source!r}; choose one of {choices}, and name its folder with --data-dir. "
        f"Or give {IMAGENET}, or an existing folder of class folders."
    )


def _read_sample(split: Split) -> ImageSet:
    """The images are stacked in one PNG, and their classes cycle from 0 to 9."""
    with resources.files(__package__).joinpath(f"{SAMPLE}-{split}.png").open("rb") as file:
        images = np.asarray(Image.open(file)).reshape(-1, CIFAR10.side, CIFAR10.side, 3)
    labels = np.arange(len(images), dtype=np.int32) % CIFAR10.classes
    fraction = len(images) / CIFAR10.counts[split]
    return ImageSet(SAMPLE, images, labels, CIFAR10.classes, CIFAR10.preprocessing, True, fraction)
