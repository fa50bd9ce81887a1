"""What training needs from a space."""

import abc
from typing import Any, NamedTuple

import jax
from jax.typing import ArrayLike

from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.classifier import Classifier


class Drops(NamedTuple):
    """What one training step zeroes at random, for each image."""

    key: jax.Array
    paths: ArrayLike | None = None
    """The greatest chance of losing an edge or a block. Each network has its own ramp up to it."""
    features: ArrayLike | None = None
    """The chance of losing each input of the classifier."""
    progress: ArrayLike = 1.0
    """The share of the epochs that have passed."""

    def factors(self, rate: ArrayLike, *shape: int, stream: int = 0) -> jax.Array:
        """0 with the chance `rate`, and otherwise what keeps the mean at 1.

        The images go along the first axis, so that padding leaves the others' draws as they are.
        """
        key = jax.random.fold_in(self.key, stream) if stream else self.key
        return jax.random.bernoulli(key, 1 - rate, shape) / (1 - rate)


class Logits(NamedTuple):
    main: jax.Array
    auxiliary: jax.Array | None = None
    """Only in training, and only with that head."""


class Network(Classifier, abc.ABC):
    """The stand-alone network of one genotype."""

    genotype: Any = None
    stem: str = "cifar"
    auxiliary_head: bool = False
    squeeze_excite: bool = False

    @abc.abstractmethod
    def __call__(self, images: jax.Array, mode: Mode, drops: Drops | None = None) -> Logits:
        """For normalised `images` of shape [batch, height, width, channels]."""
