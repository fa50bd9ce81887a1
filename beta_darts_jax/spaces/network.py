"""What training needs from a space."""

import abc
from typing import Any, NamedTuple

import jax
from jax.typing import ArrayLike

from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.classifier import Classifier


class DropPath(NamedTuple):
    """Zeroes each edge but an identity for each image, with probability `rate`."""

    key: jax.Array
    rate: ArrayLike

    def factors(self, *shape: int) -> jax.Array:
        return jax.random.bernoulli(self.key, 1 - self.rate, shape) / (1 - self.rate)


class Logits(NamedTuple):
    main: jax.Array
    auxiliary: jax.Array | None = None
    """Only in training, and only with that head."""


class Network(Classifier, abc.ABC):
    """The stand-alone network of one genotype."""

    genotype: Any = None
    stem: str = "cifar"
    auxiliary_head: bool = False

    @abc.abstractmethod
    def __call__(self, images: jax.Array, mode: Mode, drop_path: DropPath | None = None) -> Logits:
        """For normalised `images` of shape [batch, height, width, channels]."""
