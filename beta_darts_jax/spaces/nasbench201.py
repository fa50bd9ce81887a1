"""The NAS-Bench-201 space (Dong and Yang, 2020): one cell of six edges, in three stages."""

import functools
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from beta_darts_jax.choices import ChoiceGroup, Mixture
from beta_darts_jax.config.search import Form
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.nasbench201 import EDGES, OPERATIONS, Cell
from beta_darts_jax.layers.convolution import Conv, Dense
from beta_darts_jax.layers.normalization import BatchNorm, Mode
from beta_darts_jax.layers.operations import MixedEdge, ReluConvNorm
from beta_darts_jax.layers.pooling import halve
from beta_darts_jax.layers.repetition import Repeated
from beta_darts_jax.spaces.supernet import Supernet


class MixedCell(nn.Module):
    """Each node sums a mixed edge from every earlier node; the last node is the output."""

    channels: int
    form: Form

    @nn.compact
    def __call__(self, x: jax.Array, weights: jax.Array, mode: Mode) -> jax.Array:
        nodes = {0: x}
        for (target, source), row in zip(EDGES, weights, strict=True):
            edge = MixedEdge(self.channels, self.form, name=f"edge_{target}_from_{source}")
            out = edge(nodes[source], row, mode)
            nodes[target] = nodes[target] + out if target in nodes else out
        return nodes[max(nodes)]


class Reduction(nn.Module):
    """The residual block that halves the sides and doubles the channels."""

    form: Form

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        narrow, wide = x.shape[-1], 2 * x.shape[-1]
        main = ReluConvNorm(narrow, wide, 3, self.form, stride=2, name="first")(x, mode)
        main = ReluConvNorm(wide, wide, 3, self.form, name="second")(main, mode)
        return main + Conv(narrow, wide, 1, self.form, name="shortcut")(halve(x))


class NasBench201(Supernet):
    """The supernet: `layers` cells at each of the widths `channels` × 1, 2 and 4."""

    choices = (ChoiceGroup("cell", tuple(f"{to}←{source}" for to, source in EDGES), OPERATIONS),)

    @nn.compact
    def __call__(self, images: jax.Array, selection: Mixture, mode: Mode) -> jax.Array:
        if images.ndim != 4 or images.shape[1] % 4 or images.shape[2] % 4:
            raise UserError(
                f"Images have shape {images.shape}; give [batch, height, width, channels] "
                "with sides that are multiples of 4."
            )
        if not jnp.issubdtype(images.dtype, jnp.floating):
            raise UserError(f"Images have type {images.dtype}; call `normalize` on them first.")
        x = Conv(images.shape[-1], self.channels, 3, self.form, name="stem")(images.astype(float))
        x = BatchNorm(self.channels, name="stem_norm")(x, mode)
        for stage in (1, 2, 3):
            if stage > 1:
                x = Reduction(self.form, name=f"reduction_{stage - 1}")(x, mode)
            cell = functools.partial(MixedCell, x.shape[-1], self.form)
            x = Repeated(cell, self.layers, name=f"stage_{stage}")(
                x, selection.weights["cell"], mode
            )
        x = nn.relu(BatchNorm(x.shape[-1], name="head_norm")(x, mode))
        return Dense(self.classes, name="classifier")(x.mean((1, 2)))

    @staticmethod
    def derive(alpha: Mapping[str, ArrayLike]) -> str:
        """Each edge keeps its strongest operation, `none` included."""
        return str(Cell(tuple(OPERATIONS[best] for best in np.argmax(alpha["cell"], axis=1))))
