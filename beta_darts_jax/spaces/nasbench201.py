"""The NAS-Bench-201 space (Dong and Yang, 2020): one cell of six edges, in three stages."""

import functools
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from beta_darts_jax.choices import Mixture, Path, Selection
from beta_darts_jax.config.functions import name_of
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.genotypes.nasbench201 import EDGES, NODES, OPERATIONS, PARAMETER_FREE, Cell
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.convolution import Conv, Dense
from beta_darts_jax.layers.edges import MixedEdge, on_some_channels
from beta_darts_jax.layers.normalization import BatchNorm, Mode
from beta_darts_jax.layers.operations import Operation, ReluConvNorm, has_weights
from beta_darts_jax.layers.pooling import halve
from beta_darts_jax.layers.repetition import Repeated
from beta_darts_jax.spaces.supernet import Supernet


class MixedCell(nn.Module):
    """Each node sums a mixed edge from every earlier node; the last node is the output."""

    form: LayerForm
    operations: tuple[Operation, ...]
    channel_groups: int

    @nn.compact
    def __call__(self, x: jax.Array, selection: Selection, mode: Mode) -> jax.Array:
        width, nodes = x.shape[-1] // self.channel_groups, {0: x}
        for (target, source), row in zip(EDGES, selection.weights["cell"], strict=True):
            edge = MixedEdge(width, self.form, self.operations, name=f"edge_{target}_from_{source}")
            arguments = nodes[source], row, mode, isinstance(selection, Path)
            out = (
                on_some_channels(edge, *arguments) if self.channel_groups > 1 else edge(*arguments)
            )
            if (inputs := selection.weights.get(f"node_{target}")) is not None:
                out *= inputs[0, source]
            nodes[target] = nodes[target] + out if target in nodes else out
        return nodes[max(nodes)]


class Reduction(nn.Module):
    """The residual block that halves the sides and doubles the channels."""

    form: LayerForm

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        narrow, wide = x.shape[-1], 2 * x.shape[-1]
        main = ReluConvNorm(narrow, wide, 3, self.form, stride=2, name="first")(x, mode)
        main = ReluConvNorm(wide, wide, 3, self.form, name="second")(main, mode)
        return main + Conv(narrow, wide, 1, self.form, name="shortcut")(halve(x))


class NasBench201(Supernet):
    """The supernet: `layers` cells at each of the widths `channels` × 1, 2 and 4."""

    @property
    def choices(self) -> tuple[ChoiceGroup, ...]:
        width = self.channels // self.channel_groups
        weightless = (name_of(each) for each in self.operations if not has_weights(each, width))
        cell = ChoiceGroup(
            "cell",
            tuple(f"{target}←{source}" for target, source in EDGES),
            (*OPERATIONS, *map(name_of, self.operations)),
            (*PARAMETER_FREE, *weightless),
        )
        if self.channel_groups == 1:
            return (cell,)
        inputs = (
            ChoiceGroup(f"node_{node}", ("inputs",), tuple(map(str, range(node))), primary=False)
            for node in NODES[1:]
        )
        return cell, *inputs

    @nn.compact
    def __call__(self, images: jax.Array, selection: Selection, mode: Mode) -> jax.Array:
        if images.ndim != 4 or images.shape[1] % 4 or images.shape[2] % 4:
            raise UserError(
                f"Images have shape {images.shape}; give [batch, height, width, channels] "
                "with sides that are multiples of 4."
            )
        if not jnp.issubdtype(images.dtype, jnp.floating):
            raise UserError(f"Images have type {images.dtype}; call `normalize` on them first.")
        if self.channels % self.channel_groups:
            raise UserError(f"channels ({self.channels}) must be a multiple of channel_groups.")
        if isinstance(selection, Mixture):
            # Every edge has stride 1, so the auxiliary skip is the same as `skip_connect`.
            skip = selection.weights["cell"].at[:, OPERATIONS.index("skip_connect")]
            selection = Mixture(selection.weights | {"cell": skip.add(selection.auxiliary_skip)})
        cell = functools.partial(MixedCell, self.form, self.operations, self.channel_groups)
        x = Conv(images.shape[-1], self.channels, 3, self.form, name="stem")(images.astype(float))
        x = BatchNorm(self.channels, name="stem_norm")(x, mode)
        for stage in (1, 2, 3):
            if stage > 1:
                x = Reduction(self.form, name=f"reduction_{stage - 1}")(x, mode)
            x = Repeated(cell, self.layers, name=f"stage_{stage}")(x, selection, mode)
        x = nn.relu(BatchNorm(x.shape[-1], name="head_norm")(x, mode))
        return Dense(self.classes, name="classifier")(x.mean((1, 2)))

    @nn.nowrap
    def derive(self, alpha: Mapping[str, ArrayLike]) -> str:
        """Each edge keeps its strongest operation, `none` included."""
        options = self.choices[0].options
        return str(Cell(tuple(options[best] for best in np.argmax(alpha["cell"], axis=1))))
