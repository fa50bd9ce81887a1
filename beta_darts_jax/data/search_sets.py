"""The images of a search, in memory or streamed."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Generator
from pathlib import Path

import numpy as np

from beta_darts_jax.config.shared import is_imagenet
from beta_darts_jax.data.catalogues import Catalogue, from_image_set, open_catalogue
from beta_darts_jax.data.crops import central_box, random_box
from beta_darts_jax.data.decoding import decode
from beta_darts_jax.data.image_set import ImageSet, Preprocessing, entropy
from beta_darts_jax.data.sources import load_images, must_stream
from beta_darts_jax.data.splits import ProxySplit, balanced_order
from beta_darts_jax.data.streaming import Batch, random_for, read_ahead, require_grain, shuffles


@dataclasses.dataclass(frozen=True, eq=False)
class SearchSet:
    """A training split. No other is ever opened."""

    catalogue: Catalogue
    shape: tuple[int, ...]
    """Of one image as the supernet sees it."""
    in_memory: ImageSet | None = None
    """The images, unless they are streamed."""
    split_fingerprint: str | None = None
    """Of own data, a hash of which images are held out."""

    @classmethod
    def open(
        cls,
        source: str,
        data_dir: Path | None,
        side: int | None,
        streamed_side: int,
        smallest_side: int,
    ) -> "SearchSet":
        """The last two are the space's, and count only without a `side`."""
        if is_imagenet(source) or must_stream(source):
            require_grain()
            catalogue, side = open_catalogue(source, data_dir, "train"), side or streamed_side
            return cls(catalogue, (side, side, catalogue.channels))
        images = load_images(source, data_dir, image_size=side)
        if min(size := images.images.shape[1:3]) < smallest_side and not side:
            images = images.resized(max(*size, smallest_side))
        return cls.of(images)

    @classmethod
    def of(cls, images: ImageSet) -> "SearchSet":
        return cls(from_image_set(images), images.images.shape[1:], images)

    @property
    def name(self) -> str:
        return self.catalogue.name

    @property
    def classes(self) -> int:
        return self.catalogue.classes

    @property
    def count(self) -> int:
        return self.catalogue.count

    @property
    def preprocessing(self) -> Preprocessing:
        return self.catalogue.preprocessing

    @property
    def fingerprint(self) -> str:
        if self.in_memory:
            return self.in_memory.fingerprint
        return hashlib.sha256(repr((self.catalogue.fingerprint, self.shape)).encode()).hexdigest()

    @property
    def fraction(self) -> float:
        """The share of the whole data set that these images stand for."""
        return self.in_memory.fraction if self.in_memory else 1.0

    @property
    def chance_loss(self) -> float:
        """The cross-entropy of guessing. Classes of unknown size count as equal."""
        labels = self.catalogue.labels
        return math.log(self.classes) if labels is None else entropy(labels)

    def stream(
        self,
        first_step: int = 0,
        *,
        seed: int,
        split: ProxySplit,
        batch_size: int,
        epochs: int,
        shuffle_labels: bool,
    ) -> Generator[Batch, None, None]:
        """For each step, w's batch followed by α's. They depend only on the seed and its number.

        w's images get random resized crops, and copies labelled −1 fill an epoch's last batch.
        α's get central crops, and a pass through them drops those that fill no batch.
        """
        catalogue, counts = self.catalogue, (split.weight_images, split.alpha_images)
        known = np.zeros(self.count, int) if catalogue.labels is None else catalogue.labels
        used = balanced_order(random_for(seed, "split"), known)[: sum(counts)]
        label_donors = random_for(seed, "labels").permutation(used)
        weight_places, alpha_places = np.split(np.arange(len(used)), counts[:1])
        weight_order = shuffles(seed, "shuffle", weight_places)
        alpha_order = shuffles(seed, "walk", alpha_places)
        weight_size, alpha_size = (min(batch_size, count) for count in counts)
        epoch_steps = math.ceil(split.weight_images / batch_size)

        def read(step: int, slot: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
            if slot < weight_size:
                epoch, batch = divmod(step, epoch_steps)
                order, place = weight_order(epoch), batch * weight_size + slot
                crop = functools.partial(random_box, rng)
            else:
                walk, batch = divmod(step, split.alpha_images // alpha_size)
                order, place = alpha_order(walk), batch * alpha_size + slot - weight_size
                crop = functools.partial(central_box, self.shape[0])
            chosen = order[place % len(order)]
            example = catalogue.example(int(used[chosen]))
            donor = catalogue.example(int(label_donors[chosen])) if shuffle_labels else example
            return decode(example, self.shape, crop), donor.label if place < len(order) else -1

        steps = range(first_step, epochs * epoch_steps)
        return read_ahead(read, seed, weight_size + alpha_size, steps)
