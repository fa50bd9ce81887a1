"""What a search needs from a space."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import flax.linen as nn
import jax
from numpy.typing import ArrayLike

from beta_darts_jax.choices import ChoiceGroup, Mixture
from beta_darts_jax.config.search import Form
from beta_darts_jax.layers.backend import default_form
from beta_darts_jax.layers.normalization import Mode


class Supernet(nn.Module, abc.ABC):
    """A network that holds every candidate. It takes a selection, never α."""

    choices: ClassVar[tuple[ChoiceGroup, ...]]

    classes: int = 10
    channels: int = 16
    layers: int = 5
    form: Form = dataclasses.field(default_factory=default_form)

    @abc.abstractmethod
    def __call__(self, images: jax.Array, selection: Mixture, mode: Mode) -> jax.Array:
        """Logits for normalised `images` of shape [batch, height, width, channels]."""

    @staticmethod
    @abc.abstractmethod
    def derive(alpha: Mapping[str, ArrayLike]) -> str:
        """The genotype that `alpha` stands for."""
