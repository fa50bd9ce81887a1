"""Random access to a split's images, wherever they are stored."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from beta_darts_jax.data.decoding import Example, Tones, decode
from beta_darts_jax.data.image_set import (
    IMAGENET_PREPROCESSING,
    ImageSet,
    Preprocessing,
    Split,
    check_split,
    measure,
)
from beta_darts_jax.data.imagenet import ClassFolders
from beta_darts_jax.data.own import OwnData
from beta_darts_jax.data.sources import IMAGENET, load_images
from beta_darts_jax.errors import UserError

_HASHED_IMAGES, _MEASURED_IMAGES, _MEASURED_SIDE = 64, 256, 128
_IMAGENET_FOLDERS = {"train": ("train",), "test": ("val", "validation")}  # Its test/ has no labels.


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    """One split of a classification data set, read an image at a time."""

    name: str
    classes: int
    class_names: tuple[str, ...] | None
    channels: int
    count: int
    example: Callable[[int], Example]
    """Reads the image at an index. Any number of threads may call it."""
    listing: str
    """What tells these images from others without reading them."""
    known_preprocessing: Preprocessing | None
    labels: np.ndarray | None = None
    """Where they are known without reading the images."""
    tones: Tones = Tones()  # noqa: RUF009

    def __len__(self) -> int:
        return self.count

    @functools.cached_property
    def preprocessing(self) -> Preprocessing:
        """The data set's own, or else measured on a sample and without padding or flips."""
        if self.known_preprocessing:
            return self.known_preprocessing
        shape = _MEASURED_SIDE, _MEASURED_SIDE, self.channels
        examples = map(self.example, self._spread(_MEASURED_IMAGES))
        images = np.stack([decode(example, shape, None, self.tones) for example in examples])
        return dataclasses.replace(measure(images, self.tones), padding=0)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the listing and a sample of the content, wherever the files lie."""
        facts = self.listing, self.classes, self.class_names, self.known_preprocessing
        digest = hashlib.sha256(repr(facts).encode())
        for _, content, label in map(self.example, self._spread(_HASHED_IMAGES)):
            digest.update(b"%d:%b" % (label, bytes(content)))
        return digest.hexdigest()

    def subset(self, indices: np.ndarray) -> Catalogue:
        """The images at `indices`, in that order."""
        chosen = np.arange(self.count, dtype="<i8")[indices]
        return dataclasses.replace(
            self,
            count=len(chosen),
            example=lambda index: self.example(int(chosen[index])),
            listing=hashlib.sha256(self.listing.encode() + chosen.tobytes()).hexdigest(),
            labels=None if self.labels is None else self.labels[chosen],
        )

    def _spread(self, most: int) -> list[int]:
        return np.linspace(0, self.count - 1, min(most, self.count), dtype=int).tolist()


def open_catalogue(source: str, data_dir: Path | None, split: Split) -> Catalogue:
    """Opens an official source."""
    check_split(split)
    location = None if data_dir is None else Path(data_dir).expanduser()
    if source.startswith("tfds:"):
        return _from_tfds(source.removeprefix("tfds:"), location, split)
    if source == IMAGENET:
        if location is None:
            raise UserError(
                f"{IMAGENET} cannot be downloaded automatically; name the folder that holds its "
                "train/ and val/ with --data-dir."
            )
        files = ClassFolders(location, _IMAGENET_FOLDERS[split])
        return _from_imagenet(files)
    return from_image_set(load_images(source, location, split=split))


def from_image_set(images: ImageSet) -> Catalogue:
    def example(index: int) -> Example:
        name = f"image {index} of {images.name}"
        return Example(name, images.images[index], int(images.labels[index]))

    return Catalogue(
        name=images.name,
        classes=images.classes,
        class_names=images.class_names,
        channels=images.images.shape[3],
        count=images.count,
        example=example,
        listing=images.fingerprint,
        known_preprocessing=images.preprocessing,
        labels=images.labels,
    )


def from_own(own: OwnData, indices: np.ndarray, shape: tuple[int, ...]) -> Catalogue:
    """The images at `indices` as they are stored, for streaming."""
    own.survey.forget_pixels()
    listing, labels = own.listing, own.listing.labels[indices]
    contents = own.survey.facts["digest"][indices].tobytes() + labels.astype("<i4").tobytes()
    known = own.known_preprocessing(shape[0])
    return Catalogue(
        name=own.name,
        classes=len(listing.class_names),
        class_names=listing.class_names,
        channels=shape[2],
        count=len(indices),
        example=lambda index: listing.example(int(indices[index])),
        listing=hashlib.sha256(contents + repr(own.tones).encode()).hexdigest(),
        known_preprocessing=known and dataclasses.replace(known, padding=0),
        labels=labels,
        tones=own.tones,
    )


def _from_imagenet(files: ClassFolders) -> Catalogue:
    return Catalogue(
        name=IMAGENET,
        classes=len(files.class_names),
        class_names=files.class_names,
        channels=3,
        count=len(files),
        example=files.__getitem__,
        listing=files.listing,
        known_preprocessing=IMAGENET_PREPROCESSING,
        labels=files.labels,
    )


def _from_tfds(name: str, folder: Path | None, split: Split) -> Catalogue:
    from beta_darts_jax.data.tfds import PreparedSplit

    prepared = PreparedSplit(name, folder, split)
    return Catalogue(
        name=prepared.source,
        classes=prepared.classes,
        class_names=prepared.class_names,
        channels=prepared.channels,
        count=len(prepared),
        example=lambda index: prepared.read(index)[0],
        listing=prepared.listing,
        known_preprocessing=prepared.known_preprocessing,
    )
