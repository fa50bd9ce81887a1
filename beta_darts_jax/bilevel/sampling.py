"""Which images each step sees. That depends on the seed and the data, never on the method."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from beta_darts_jax.data.batches import (
    augment,
    draw_distinct,
    draw_subsets,
    key_for,
    normalize,
    reshuffled,
    slice_batch,
)
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.splits import ProxySplit

Data = tuple[jax.Array, jax.Array]
"""Images and their labels."""


class Subsets(NamedTuple):
    weight_order: jax.Array
    """The images that train w, in this epoch's order."""
    alpha_pool: jax.Array
    labels: jax.Array
    """Those of all the images, perhaps shuffled."""


@dataclasses.dataclass(frozen=True)
class Sampler:
    split: ProxySplit
    split_in_order: bool
    preprocessing: Preprocessing
    batch_size: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.split.weight_images / self.batch_size)

    def init(self, seed: jax.Array, labels: jax.Array, shuffle_labels: jax.Array) -> Subsets:
        subsets = draw_subsets(key_for(seed, "split"), len(labels), self.split, self.split_in_order)
        shuffled = jax.random.permutation(key_for(seed, "labels"), labels)
        return Subsets(*subsets, jnp.where(shuffle_labels, shuffled, labels))

    def draw(
        self, subsets: Subsets, seed: jax.Array, index: jax.Array, images: jax.Array
    ) -> tuple[Subsets, Data, Data]:
        """The subsets after step `index`, and its augmented batches for w and for α."""
        epoch, position = jnp.divmod(index, self.steps_per_epoch)
        order = reshuffled(subsets.weight_order, seed, epoch, position)
        draw_key, valid_key, train_key = jax.random.split(key_for(seed, "step", index), 3)
        drawn = draw_distinct(
            draw_key, subsets.alpha_pool, min(self.batch_size, len(subsets.alpha_pool))
        )
        valid = augment(valid_key, images[drawn], self.preprocessing), subsets.labels[drawn]
        pixels, labels = slice_batch(order, position, self.batch_size, images, subsets.labels)
        train = augment(train_key, pixels, self.preprocessing), labels
        return subsets._replace(weight_order=order), train, valid

    def mean_over_pool(
        self, measure: Callable[[Data], Any], subsets: Subsets, images: jax.Array
    ) -> Any:
        """The mean of `measure(batch)` over all of α's images, not augmented."""
        pool = subsets.alpha_pool

        def weighted(position: jax.Array) -> Any:
            pixels, labels = slice_batch(pool, position, self.batch_size, images, subsets.labels)
            values = measure((normalize(pixels, self.preprocessing), labels))
            return jax.tree.map(lambda value: value * (labels >= 0).sum() / len(pool), values)

        terms = jax.lax.map(weighted, jnp.arange(math.ceil(len(pool) / self.batch_size)))
        return jax.tree.map(lambda values: values.sum(0), terms)
