"""Which images each step sees. That depends on the seed and the data, never on the method."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from beta_darts_jax.data.batches import (
    augment,
    crop_and_flip,
    draw_distinct,
    draw_stratified,
    draw_subsets,
    key_for,
    normalize,
    reshuffled,
    slice_batch,
)
from beta_darts_jax.data.distortions import change_brightness, change_saturation
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.splits import ProxySplit

Data = tuple[jax.Array, jax.Array]
"""Images and their labels."""
_JITTER = (change_brightness, 32 / 255), (change_saturation, 0.5)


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
    walks_alpha_images: bool = False

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.split.weight_images / self.batch_size)

    @property
    def steps_per_walk(self) -> int:
        """Through all of α's images."""
        return math.ceil(self.split.alpha_images / self.batch_size)

    def init(self, seed: jax.Array, labels: jax.Array, shuffle_labels: jax.Array) -> Subsets:
        key = key_for(seed, "split")
        if self.split.stratified:
            subsets = draw_stratified(key, labels, self.split)
        else:
            subsets = draw_subsets(key, len(labels), self.split, self.split_in_order)
        shuffled = jax.random.permutation(key_for(seed, "labels"), labels)
        return Subsets(*subsets, jnp.where(shuffle_labels, shuffled, labels))

    def draw(
        self, subsets: Subsets, seed: jax.Array, index: jax.Array, data: Data
    ) -> tuple[Subsets, Data, Data]:
        """The subsets after step `index`, and its augmented batches for w and for α."""
        images, _ = data
        subsets, train = self.weight_batch(subsets, seed, index, images)
        if self.walks_alpha_images:
            subsets, valid = self.walked_batch(subsets, seed, index, images)
            return subsets, train, valid
        (draw_key, valid_key, _), pool = _keys(seed, index), subsets.alpha_pool
        drawn = draw_distinct(draw_key, pool, min(self.batch_size, len(pool)))
        valid = augment(valid_key, images[drawn], self.preprocessing), subsets.labels[drawn]
        return subsets, train, valid

    def weight_batch(
        self, subsets: Subsets, seed: jax.Array, count: jax.Array, images: jax.Array
    ) -> tuple[Subsets, Data]:
        """The one that follows `count` others. Each pass through w's images has a new order."""
        epoch, position = jnp.divmod(count, self.steps_per_epoch)
        order = reshuffled(
            subsets.weight_order, seed, epoch, position, labels=self._strata(subsets)
        )
        batch = self._batch(order, position, _keys(seed, count)[2], images, subsets.labels)
        return subsets._replace(weight_order=order), batch

    def walked_batch(
        self, subsets: Subsets, seed: jax.Array, count: jax.Array, images: jax.Array
    ) -> tuple[Subsets, Data]:
        """The same for α's images."""
        walk, position = jnp.divmod(count, self.steps_per_walk)
        order = reshuffled(subsets.alpha_pool, seed, walk, position, "walk", self._strata(subsets))
        batch = self._batch(order, position, _keys(seed, count)[1], images, subsets.labels)
        return subsets._replace(alpha_pool=order), batch

    def plain_batch(self, subsets: Subsets, position: jax.Array, images: jax.Array) -> Data:
        """Of α's images, not augmented."""
        pixels, labels = slice_batch(
            subsets.alpha_pool, position, self.batch_size, images, subsets.labels
        )
        return normalize(pixels, self.preprocessing), labels

    def mean_over_pool(
        self, measure: Callable[[Data], Any], subsets: Subsets, images: jax.Array
    ) -> Any:
        """The mean of `measure(batch)` over all of α's images, not augmented."""

        def weighted(position: jax.Array) -> Any:
            batch = self.plain_batch(subsets, position, images)
            share = (batch[1] >= 0).sum() / len(subsets.alpha_pool)
            return jax.tree.map(lambda value: value * share, measure(batch))

        terms = jax.lax.map(weighted, jnp.arange(self.steps_per_walk))
        return jax.tree.map(lambda values: values.sum(0), terms)

    def merit(
        self, subsets: Subsets, labels: jax.Array, accuracy: jax.Array, class_hits: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The score that steers a choice, on some of α's images; and their share in the pool's.

        On own data that is balanced accuracy: each class of the pool has the same total weight, so
        that answering with the commonest earns nothing.
        """
        count = (labels >= 0).sum()
        if not self.split.stratified:
            return accuracy, count / len(subsets.alpha_pool)
        sizes = jnp.bincount(subsets.labels[subsets.alpha_pool], length=len(class_hits))
        weights = jnp.where(sizes > 0, 1 / (sizes * (sizes > 0).sum()), 0)
        share = weights[labels].sum(where=labels >= 0)
        return jnp.round(count * class_hits) @ weights / jnp.where(share > 0, share, 1), share

    def _strata(self, subsets: Subsets) -> jax.Array | None:
        return subsets.labels if self.split.stratified else None

    def _batch(
        self, order: jax.Array, position: jax.Array, key: jax.Array, *data: jax.Array
    ) -> Data:
        pixels, labels = slice_batch(order, position, self.batch_size, *data)
        return augment(key, pixels, self.preprocessing), labels


@dataclasses.dataclass(frozen=True)
class StreamedSampler(Sampler):
    """Its data is one step's images, which the host has chosen and cropped: w's, then α's."""

    are_photos: bool = True
    """If so, only w's images are augmented, as in ProxylessNAS. Others are treated as in memory."""

    def init(self, seed: jax.Array, labels: jax.Array, shuffle_labels: jax.Array) -> Subsets:
        return Subsets(*jnp.zeros((3, 1), int))

    def draw(
        self, subsets: Subsets, seed: jax.Array, index: jax.Array, data: Data
    ) -> tuple[Subsets, Data, Data]:
        size = min(self.batch_size, self.split.weight_images)
        (images, others), labels = (jnp.split(each, [size]) for each in data)
        *color_keys, flip_key = _keys(seed, index)
        if not self.are_photos:
            images = augment(flip_key, images, self.preprocessing)
            others = augment(color_keys[0], others, self.preprocessing)
            return subsets, (images, labels[0]), (others, labels[1])
        images = crop_and_flip(flip_key, images, self.preprocessing) / 255
        for key, (change, strength) in zip(color_keys, _JITTER, strict=True):
            factors = jax.random.uniform(key, (size, 1, 1, 1), float, 1 - strength, 1 + strength)
            images = change(factors, images)
        train = normalize(255 * images, self.preprocessing), labels[0]
        return subsets, train, (normalize(others, self.preprocessing), labels[1])


def _keys(seed: jax.Array, count: jax.Array) -> jax.Array:
    """To draw α's batch, to augment it, and to augment w's."""
    return jax.random.split(key_for(seed, "step", count), 3)
