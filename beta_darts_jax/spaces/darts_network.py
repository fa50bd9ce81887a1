"""The networks that DARTS trains from scratch, for CIFAR and for ImageNet."""

import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from beta_darts_jax.genotypes.darts import reductions
from beta_darts_jax.layers.convolution import Conv, Dense
from beta_darts_jax.layers.darts_edges import Edges
from beta_darts_jax.layers.normalization import BatchNorm, Mode
from beta_darts_jax.spaces.darts_skeleton import (
    Cell,
    cifar_stem,
    classify,
    imagenet_stem,
    run_cells,
)
from beta_darts_jax.spaces.network import Drops, Logits, Network

_STEMS = {"cifar": cifar_stem, "imagenet": imagenet_stem}


class FixedCell(Cell):
    """Each node sums its two edges."""

    genotype: Any = None

    @nn.nowrap
    def nodes(self, states: list[jax.Array], mode: Mode, *arguments: Any) -> Sequence[jax.Array]:
        (factors,), kind = arguments, "reduce" if self.reduces else "normal"
        inputs = getattr(self.genotype, kind)

        def edge(number: int) -> jax.Array:
            operation, source = inputs[number]
            x, stride = states[source], self.stride(source)
            if (operation, stride) == ("skip_connect", 1):
                return x
            layer = Edges((operation,), self.form, stride, self.operations, name=f"edge_{number}")
            (out,) = layer(x, jnp.ones((1, 1)), mode)
            if factors is None:
                return out
            return (out * factors[number, :, None, None, None]).astype(x.dtype)

        for first in range(0, len(inputs), 2):
            states.append(edge(first) + edge(first + 1))
        return [states[index] for index in getattr(self.genotype, f"{kind}_concat")]


class AuxiliaryHead(nn.Module):
    """Pools to 2×2, with the papers' 5×5 windows at their sides of 7 and 8."""

    classes: int
    second_norm: bool

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        rows, columns = (jnp.asarray(_two_windows(side), float) for side in x.shape[1:3])
        x = jnp.einsum("nhwc,ih,jw->nijc", nn.relu(x), rows, columns)
        x = Conv(x.shape[-1], 128, 1, "plain", name="first")(x)
        x = nn.relu(BatchNorm(128, name="first_norm")(x, mode))
        # An unpadded 2×2 convolution of a 2×2 map.
        x = Conv(4 * 128, 768, 1, "plain", name="second")(x.reshape(len(x), 1, 1, -1))
        if self.second_norm:
            x = BatchNorm(768, name="second_norm")(x, mode)
        return Dense(self.classes, name="classifier")(nn.relu(x[:, 0, 0]))


class DartsNetwork(Network):
    """`layers` cells of a `Genotype`. The auxiliary head reads the last reduction."""

    channels: int = 36
    layers: int = 20

    @nn.compact
    def __call__(self, images: jax.Array, mode: Mode, drops: Drops | None = None) -> Logits:
        edges = max(len(self.genotype.normal), len(self.genotype.reduce))
        factors = None
        if drops and drops.paths is not None:
            drawn = drops.factors(drops.paths * drops.progress, len(images), self.layers, edges)
            drawn = jnp.moveaxis(drawn, 0, -1)
            # Padding follows the first image, so that a copy of it stays one.
            factors = jnp.where(mode.present[None, None] > 0, drawn, drawn[..., :1])
        inputs = _STEMS[self.stem](self, images, mode)
        outputs = run_cells(
            *(self, inputs, mode, FixedCell),
            lambda number: (None if factors is None else factors[number],),
            genotype=self.genotype,
        )
        auxiliary = None
        if self.auxiliary_head and (mode.training or self.is_initializing()):
            # The released ImageNet programs leave the second normalisation out.
            head = AuxiliaryHead(self.classes, self.stem == "cifar", name="auxiliary")
            auxiliary = head(outputs[max(reductions(self.layers))], mode)
        return Logits(classify(self, outputs[-1]), auxiliary)


def _two_windows(side: int) -> np.ndarray:
    """The weights of an average over the first and over the last five eighths of a side."""
    size = max(1, min(math.ceil(side * 5 / 8), side - 1))
    first = (np.arange(side) < size) / size
    return np.stack([first, first[::-1]])
