"""What a search needs from a space."""

import abc
import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import jax
from numpy.typing import ArrayLike

from beta_darts_jax.choices import Selection
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.layers.backend import LayerForm, default_form
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.operations import Operation


class Supernet(nn.Module, abc.ABC):
    """A network that holds every candidate. It takes a selection, never α."""

    classes: int = 10
    channels: int = 16
    layers: int = 5
    form: LayerForm = dataclasses.field(default_factory=default_form)
    operations: tuple[Operation, ...] = ()
    """The user's candidates, after the space's own."""
    channel_groups: int = 1
    """Above 1, PC-DARTS: one group passes through the operations, and each edge has a logit."""

    @property
    @abc.abstractmethod
    def choices(self) -> tuple[ChoiceGroup, ...]:
        """The layout of α."""

    @abc.abstractmethod
    def __call__(self, images: jax.Array, selection: Selection, mode: Mode) -> jax.Array:
        """Logits for normalised `images` of shape [batch, height, width, channels]."""

    @abc.abstractmethod
    def derive(self, alpha: Mapping[str, ArrayLike]) -> str:
        """The genotype that `alpha` stands for."""
