"""What the DARTS space's supernet and networks share: stems, the cells' frame and their order."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from beta_darts_jax.genotypes.darts import reductions
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.convolution import Conv, Dense
from beta_darts_jax.layers.fans import Fan, StemNorm, is_fan_kernel
from beta_darts_jax.layers.initialization import draw_kernels
from beta_darts_jax.layers.normalization import BatchNorm, Mode
from beta_darts_jax.layers.operations import Operation, ReluConvNorm
from beta_darts_jax.spaces.classifier import Classifier

Inputs = tuple[jax.Array, jax.Array]


class Cell(nn.Module, abc.ABC):
    """Takes the outputs of the two cells before it to its own width, and joins its nodes."""

    channels: int
    reduces: bool
    form: LayerForm
    operations: tuple[Operation, ...]
    searching: bool = False

    @nn.compact
    def __call__(self, inputs: Inputs, mode: Mode, *arguments: Any) -> jax.Array:
        states: list[jax.Array] = []
        for index, x in enumerate(inputs):
            operation = "conv_1x1" if x.shape[1:3] == inputs[1].shape[1:3] else "factorized_reduce"
            settings: dict[str, Any] = {"outputs": self.channels, "searching": self.searching}
            states += Fan((operation,), self.form, **settings, name=f"input_{index}")(x, mode)
        return jnp.concatenate(self.nodes(states, mode, *arguments), axis=-1)

    @abc.abstractmethod
    def nodes(self, states: list[jax.Array], mode: Mode, *arguments: Any) -> Sequence[jax.Array]:
        """Those that make up the output."""

    def stride(self, source: int) -> int:
        return 2 if self.reduces and source < 2 else 1


def cifar_stem(net: Classifier, images: jax.Array, mode: Mode) -> Inputs:
    x = net.activations(images, mode)
    x = Conv(x.shape[-1], 3 * net.channels, 3, net.form, name="stem")(x)
    x = StemNorm(x.shape[-1], form=net.form, name="stem_norm")(x, mode)
    return x, x


def imagenet_stem(net: Classifier, images: jax.Array, mode: Mode) -> Inputs:
    """A quarter and an eighth of the side."""
    half, width, form = net.channels // 2, net.channels, net.form
    x = net.activations(images, mode)
    x = Conv(x.shape[-1], half, 3, form, 2, name="stem")(x)
    x = BatchNorm(half, name="stem_norm")(x, mode)
    x = ReluConvNorm(half, width, 3, form, 2, name="stem_second")(x, mode)
    return x, ReluConvNorm(width, width, 3, form, 2, name="stem_third")(x, mode)


def run_cells(
    net: Classifier, inputs: Inputs, mode: Mode, kind: Callable[..., Cell],
    arguments: Callable[[int], tuple[Any, ...]], **settings: Any,
) -> list[jax.Array]:  # fmt: skip
    """Each cell's output. `arguments(number)` go to its `nodes`."""
    channels, kind = net.channels, nn.remat(kind) if net.remat else kind
    outputs = []
    for number in range(net.layers):
        reduces = number in reductions(net.layers)
        channels *= 1 + reduces
        cell = kind(channels, reduces, net.form, net.operations, **settings, name=f"cell_{number}")
        inputs = inputs[1], cell(inputs, mode, *arguments(number))
        outputs.append(inputs[1])
    if net.is_initializing():
        draw_kernels(net, is_fan_kernel)
    return outputs


def classify(net: Classifier, x: jax.Array) -> jax.Array:
    return Dense(net.classes, name="classifier")(x.mean((1, 2), float))
