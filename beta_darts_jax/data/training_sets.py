"""The images that a network is trained and then scored on."""

import dataclasses
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from beta_darts_jax.config.shared import IMAGENET
from beta_darts_jax.config.spaces import Space
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.data.catalogues import Catalogue, from_image_set, from_own, open_catalogue
from beta_darts_jax.data.image_set import ImageSet, Preprocessing, Split
from beta_darts_jax.data.listing import TRAIN, VALID
from beta_darts_jax.data.own import OwnData
from beta_darts_jax.data.sources import is_own, load_images, refuse_own_settings
from beta_darts_jax.data.streaming import Batch, require_grain, stream_batches
from beta_darts_jax.errors import UserError

_STREAMED_SIDE = 32  # Of an official set's images, unless the recipe or the user names one.
Parts = tuple[np.ndarray, np.ndarray]
"""The indices of the images to train on and to score."""


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingSets:
    train: Catalogue
    scored: Catalogue
    """The test set, the validation set, or images held out of the training set."""
    shape: tuple[int, ...]
    """Of one image as the network sees it, which is square."""
    resized_crop: bool
    in_memory: tuple[ImageSet, ...] = ()
    """Both sets, unless they are streamed."""
    auto_augment: bool = False
    scored_groups: np.ndarray | None = None
    """A number for each scored image, if the data names groups such as patients."""
    split_fingerprint: str | None = None
    """Of own data, a hash of which images are held out."""
    scored_names: list[str] | None = None
    """Of own data, whose images have all been decoded once and are scored in their own order."""

    @classmethod
    def of(cls, config: TrainConfig, space: Space) -> TrainingSets:
        """For a config that has its data and recipe."""
        source, cropping = str(config.data), (config.image_size, bool(config.resized_crop))
        if is_own(source):
            own = OwnData.open(source, config.data_dir, config.data_like, config.test_share)
            trained, scored = _own_parts(own, config.holdout, config.score_on)
            parts = trained, np.sort(scored)
            return cls._of_own(own, parts, own.shape(cropping[0], space), cropping[1])
        refuse_own_settings(source, config.data_like, config.test_share)
        if config.score_on == "valid" and not config.holdout:
            raise _no_validation_split(source)
        return cls._of_official(
            source, config.data_dir, *cropping, config.holdout, space.smallest_side
        )

    @staticmethod
    def key(config: TrainConfig, space: Space) -> tuple[object, ...]:
        """All that `of` reads."""
        names = "data", "data_dir", "data_like", "test_share", "image_size", "resized_crop"
        return id(space), *(getattr(config, name) for name in (*names, "holdout", "score_on"))

    @classmethod
    def _of_own(
        cls, own: OwnData, parts: Parts, shape: tuple[int, ...], resized_crop: bool
    ) -> TrainingSets:
        own.note_duplicates()
        groups = None if own.listing.groups is None else own.units[parts[1]]
        sets: tuple[ImageSet, ...] = ()
        if own.fits_memory(shape) and not resized_crop:
            sets = tuple(own.load(shape, *parts))
            train, scored = map(from_image_set, sets)
        else:
            require_grain()
            train, scored = (from_own(own, part, shape) for part in parts)
        names = list(map(own.listing.stock.name, parts[1].tolist()))
        return cls(
            train, scored, shape, resized_crop, sets, False, groups, own.split_fingerprint, names
        )

    @classmethod
    def _of_official(
        cls,
        source: str,
        data_dir: Path | None,
        side: int | None,
        resized_crop: bool,
        holdout: float,
        smallest_side: int,
    ) -> TrainingSets:
        """With a `holdout`, the test set is not even read."""
        splits: list[Split] = ["train"] if holdout else ["train", "test"]
        if resized_crop or source == IMAGENET:
            require_grain()
            both = [open_catalogue(source, data_dir, split) for split in splits]
            if holdout:
                both = list(map(both[0].subset, _hold_out(len(both[0]), holdout)))
            side = side or _STREAMED_SIDE
            return cls(both[0], both[1], (side, side, both[0].channels), resized_crop)

        sets = [load_images(source, data_dir, split=split, image_size=side) for split in splits]
        sets = [each.resized(max(*sets[0].images.shape[1:3], smallest_side)) for each in sets]
        if holdout:
            whole = sets[0]
            sets = [
                dataclasses.replace(whole, images=whole.images[part], labels=whole.labels[part])
                for part in _hold_out(len(whole.labels), holdout)
            ]
        train, scored = map(from_image_set, sets)
        return cls(train, scored, sets[0].images.shape[1:], False, tuple(sets))

    def with_auto_augment(self) -> TrainingSets:
        """It runs on the host, so even images that fit in memory are streamed."""
        require_grain("AutoAugment, which --no-auto-augment turns off,")
        return dataclasses.replace(self, in_memory=(), auto_augment=True)

    @property
    def preprocessing(self) -> Preprocessing:
        """Always that of the training images."""
        if self.in_memory:
            return self.train.preprocessing
        padding = 0 if self.resized_crop else self.shape[0] // 8
        return dataclasses.replace(self.train.preprocessing, padding=padding)

    def stream(self, first_step: int = 0, **settings: Any) -> Generator[Batch]:
        settings |= {"resized_crop": self.resized_crop, "auto_augment": self.auto_augment}
        return stream_batches(
            self.train, self.scored, first_step=first_step, side=self.shape[0], **settings
        )


def _own_parts(own: OwnData, holdout: float, score_on: str) -> Parts:
    if holdout:
        return own.divide(own.indices(TRAIN), holdout, "the holdout")
    if score_on == "test":
        return own.indices(TRAIN), own.test_indices()
    if not len(valid := own.indices(VALID)):
        raise _no_validation_split(own.name)
    return own.indices(TRAIN), valid


def _no_validation_split(name: str) -> UserError:
    return UserError(
        f"score_on is valid, but {name} has no validation split besides its test set; make one "
        "with --holdout 0.2."
    )


def _hold_out(count: int, share: float) -> Parts:
    """The same two parts for every seed and every setting."""
    held = round(count * share)
    if not 1 <= held <= count - 2:
        raise UserError(f"holdout {share} keeps {held} of {count:,} images out; choose another.")
    order = np.random.RandomState(0).permutation(count)  # NumPy promises never to change it.
    return np.sort(order[held:]), np.sort(order[:held])
