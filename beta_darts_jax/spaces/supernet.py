"""What a search needs from a space."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import flax.linen as nn
import jax
from numpy.typing import ArrayLike

from beta_darts_jax.choices import Sample, Selection
from beta_darts_jax.config.functions import name_of
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.shared import Form
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.operations import has_weights
from beta_darts_jax.spaces.classifier import Classifier


class Supernet(Classifier, abc.ABC):
    """A network that holds every candidate. It takes a selection, never α."""

    candidates: tuple[str, ...] = ()
    """The space's operations to choose among, before the user's; all of them if empty."""
    channel_groups: int = 1
    """Above 1, PC-DARTS: one group passes through the operations, and each edge has a logit."""
    auxiliary_skip: bool = True
    """Whether it can run DARTS-, which needs weights of its own in some spaces."""

    never_derived: ClassVar[tuple[str, ...]] = ()
    """Options that a genotype does not keep."""
    rival_rows: ClassVar[Mapping[str, tuple[int, ...]]] = {}
    """Named sets of rows of each primary group, of which a genotype keeps two."""

    @classmethod
    def of(cls, config: SearchConfig, classes: int, form: Form) -> Self:
        """That of a resolved config whose functions are loaded."""
        names = "channels", "layers", "operations", "candidates", "channel_groups"
        settings = {name: getattr(config, name) for name in (*names, "mixed_precision")}
        settings["micro_batch_size"] = config.micro_batch_size or 0
        settings["stem_stride"] = config.stem_stride or 1
        return cls(classes=classes, form=form, remat=bool(config.remat), **settings)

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

    @nn.nowrap
    def edge_choices(
        self, name: str, edges: Sequence[tuple[int, int]], standard: tuple[str, ...],
        parameter_free: tuple[str, ...],
    ) -> ChoiceGroup:  # fmt: skip
        """The operations on the (target, source) `edges` of one kind of cell."""
        rows = [f"{target}←{source}" for target, source in edges]
        return self.operation_choices(name, rows, standard, parameter_free)

    @nn.nowrap
    def operation_choices(
        self, name: str, rows: Sequence[str], standard: tuple[str, ...],
        parameter_free: tuple[str, ...],
    ) -> ChoiceGroup:  # fmt: skip
        """Among the `candidates` of the `standard` operations, and the user's."""
        if self.channels % self.channel_groups:
            raise UserError(f"channels ({self.channels}) must be a multiple of channel_groups.")
        if unknown := set(self.candidates) - set(standard):
            raise UserError(f"{min(unknown)!r} is none of the candidates {', '.join(standard)}.")
        width = self.channels // self.channel_groups
        options = (*(self.candidates or standard), *map(name_of, self.operations))
        weightless = [name_of(each) for each in self.operations if not has_weights(each, width)]
        free = tuple(each for each in options if each in (*parameter_free, *weightless))
        return ChoiceGroup(name, tuple(rows), options, free)

    @nn.nowrap
    def input_choices(self, prefix: str, nodes: Sequence[int]) -> tuple[ChoiceGroup, ...]:
        """PC-DARTS's logits for each node's inputs."""
        return tuple(
            ChoiceGroup(
                f"{prefix}_{node}", ("inputs",), tuple(map(str, range(node))), primary=False
            )
            for node in nodes
            if self.channel_groups > 1
        )


class SampledSupernet(Supernet):
    """One that also takes a `Sample`, as a curriculum search needs."""

    first_operation: ClassVar[str]
    """The one that a curriculum starts with."""
    slots: ClassVar[tuple[tuple[tuple[int, ...], ...], ...]]
    """What a sample picks in each group: for each node, for each of its inputs, the rows that can
    supply it, by source."""

    @abc.abstractmethod
    def genotype_of(self, sample: Sample) -> str:
        """The genotype that `sample` stands for."""

    @abc.abstractmethod
    def belonging_to(self, weights: Any, chosen: Mapping[str, jax.Array]) -> Any:
        """Masks that broadcast to each of `weights`. They are false for the weights of an option
        that is not `chosen`, which is boolean and laid out like α."""
