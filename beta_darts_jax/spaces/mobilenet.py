"""The MobileNet space of ProxylessNAS (Cai et al., 2019): a chain of inverted bottlenecks."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from beta_darts_jax.choices import Path
from beta_darts_jax.config.functions import name_of
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes import mobilenet
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.genotypes.mobilenet import BLOCKS, SKIP, STRIDES, WIDTHS, scaled
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.conv_norm import ConvNorm, blend, run_chosen
from beta_darts_jax.layers.convolution import Dense
from beta_darts_jax.layers.initialization import draw_kernels
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.operations import Operation, UserOperation
from beta_darts_jax.layers.pending import Activation, Pending
from beta_darts_jax.spaces.classifier import Classifier
from beta_darts_jax.spaces.network import Drops, Logits, Network
from beta_darts_jax.spaces.supernet import Supernet

_conv = functools.partial(ConvNorm, epsilon=1e-3, by_fan_out=True)


class Place(NamedTuple):
    """Where a layer stands. The first of a stage changes the shape, and has no residual."""

    stage: int
    number: int
    outputs: int
    stride: int

    @property
    def name(self) -> str:
        return f"{self.stage + 1}.{self.number + 1}"


class Bottleneck(nn.Module):
    """Widens, filters each channel alone, and narrows."""

    expansion: int
    size: int
    outputs: int
    stride: int
    form: LayerForm
    activation: Activation = "relu6"
    squeeze_excite: bool = False

    @nn.compact
    def __call__(self, x: Pending, mode: Mode) -> Pending:
        inputs = x.values.shape[3]
        wide, active = self.expansion * inputs, functools.partial(_conv, activation=self.activation)
        if self.expansion > 1:
            x = active(inputs, wide, form=self.form, name="widen")(x, mode)
        x = active(1, wide, self.size, self.stride, form=self.form, name="filter")(x, mode)
        if self.squeeze_excite:
            y = blend([x], self.form)
            squeezed = Dense(mobilenet.squeezed(inputs), name="squeeze")(y.mean((1, 2), float))
            gates = nn.sigmoid(Dense(wide, name="excite")(nn.swish(squeezed)))
            x = Pending(y * gates[:, None, None].astype(y.dtype))
        return _conv(wide, self.outputs, form=self.form, name="narrow")(x, mode)


class Layer(nn.Module):
    """The weighted sum of `options`, plus the input if it has the same shape."""

    place: Place
    options: tuple[str, ...]
    form: LayerForm
    operations: tuple[Operation, ...]
    squeeze_excite: bool = False
    is_path: bool = False

    def setup(self) -> None:
        activation: Activation = "swish" if self.squeeze_excite else "relu6"
        settings: Any = *self.place[2:], self.form, activation, self.squeeze_excite
        own = {name_of(each): each for each in self.operations}
        self.option = {
            name: UserOperation(own[name], self.form)
            if name in own
            else Bottleneck(*BLOCKS[name], *settings)
            for name in self.options
            if name != SKIP
        }

    def __call__(self, x: jax.Array, weights: jax.Array, mode: Mode, kept: Any = None) -> jax.Array:
        """`kept` scales the sum for each image."""

        def run_one(layer: Layer, index: int, x: jax.Array) -> jax.Array:
            name = self.options[index]
            return 0 * x if name == SKIP else blend([layer._run(name, x, mode)], self.form)

        residual = [Pending(x)] * bool(self.place.number)
        if self.is_path:
            out = run_chosen(self, run_one, weights, x)
            return x + out if residual else out
        terms = [self._run(name, x, mode) for name in self.options if name != SKIP]
        weights = weights[np.flatnonzero(np.array(self.options) != SKIP)]
        if kept is not None:
            return x + blend(terms, self.form, weights) * kept[:, None, None, None].astype(x.dtype)
        return blend(terms + residual, self.form, jnp.append(weights, jnp.ones(len(residual))))

    def _run(self, name: str, x: jax.Array, mode: Mode) -> Pending:
        layer: Any = self.option[name]
        return layer(Pending(x), mode) if name in BLOCKS else Pending(layer(x, mode))


class MobileNet(Supernet):
    """The supernet: five stages of `layers` layers, and one more layer.

    α has one group for the layers that can be skipped, and one for those that cannot.
    """

    layers: int = 4
    auxiliary_skip: bool = False
    side_multiple = 1

    @property
    def choices(self) -> tuple[ChoiceGroup, ...]:
        later, first = (
            [p.name for p in self._places if bool(p.number) == own] for own in (True, False)
        )
        residual = self.operation_choices(
            "residual", later, mobilenet.OPERATIONS, mobilenet.PARAMETER_FREE
        )
        blocks = tuple(name for name in residual.options if name in BLOCKS)
        if not blocks:
            raise UserError(
                "candidates has no MBConv block, which each stage needs first; add one."
            )
        return residual, ChoiceGroup("reshaping", tuple(first), blocks)

    @nn.compact
    def __call__(self, images: jax.Array, selection: Any, mode: Mode) -> jax.Array:
        rows = self._by_layer({name: list(rows) for name, rows in selection.weights.items()})

        def run_layers(x: jax.Array) -> jax.Array:
            for place in self._places:
                options, weights = rows[place.name]
                layer = _layer(self, place, options, is_path=isinstance(selection, Path))
                x = layer(x, weights, mode)
            return x

        return _run_network(self, images, mode, "relu6", run_layers)

    @nn.nowrap
    def derive(self, alpha: Mapping[str, ArrayLike]) -> str:
        """Each layer keeps its strongest option. `skip` removes it."""
        rows, stages = self._by_layer(alpha), [list[str]() for _ in WIDTHS]
        for place in self._places:
            options, row = rows[place.name]
            stages[place.stage].append(options[np.argmax(row)])
        return str(mobilenet.MobileNetGenotype(tuple(map(tuple, stages))))

    @property
    def _places(self) -> list[Place]:
        return list(_places(mobilenet.depths(self.layers), WIDTHS, self.channels))

    @nn.nowrap
    def _by_layer(self, rows: Mapping[str, Any]) -> dict[str, tuple[tuple[str, ...], Any]]:
        return {
            name: (group.options, row)
            for group in self.choices
            for name, row in zip(group.rows, rows[group.name], strict=True)
        }


class MobileNetNetwork(Network):
    """The network of a `MobileNetGenotype`. With `squeeze_excite`, its searched blocks also take
    Swish, and the others plain ReLU."""

    side_multiple = 1

    @nn.compact
    def __call__(self, images: jax.Array, mode: Mode, drops: Drops | None = None) -> Logits:
        stages = self.genotype.stages
        places = _places(list(map(len, stages)), self.genotype.widths, self.channels)
        layers = [(p, name) for p in places if (name := stages[p.stage][p.number]) != SKIP]
        kept = None
        if drops and drops.paths is not None:  # Stochastic depth, which grows along the chain.
            rates = drops.paths * jnp.arange(1, len(layers) + 1)[None] / (len(layers) + 1)
            kept = drops.factors(rates, len(images), len(layers)).T

        def run_layers(x: jax.Array) -> jax.Array:
            for depth, (place, name) in enumerate(layers):
                layer = _layer(self, place, (name,), squeeze_excite=self.squeeze_excite)
                own = kept[depth] if kept is not None and place.number else None
                x = layer(x, jnp.ones(1), mode, own)
            return x

        activation: Activation = "relu" if self.squeeze_excite else "relu6"
        return Logits(_run_network(self, images, mode, activation, run_layers, drops))


def _places(depths: Sequence[int], widths: Sequence[int], channels: int) -> Iterator[Place]:
    for stage, (depth, width, stride) in enumerate(zip(depths, widths, STRIDES, strict=True)):
        for number in range(depth):
            yield Place(stage, number, scaled(width, channels), 1 if number else stride)


def _layer(net: Classifier, place: Place, options: tuple[str, ...], **settings: Any) -> Layer:
    kind, name = nn.remat(Layer) if net.remat else Layer, f"layer_{place.name.replace('.', '_')}"
    return kind(place, options, net.form, net.operations, **settings, name=name)


def _run_network(
    net: Classifier, images: jax.Array, mode: Mode, activation: Activation,
    run_layers: Callable[[jax.Array], jax.Array], drops: Drops | None = None,
) -> jax.Array:  # fmt: skip
    """The fixed parts around the searched layers."""
    fixed = mobilenet.STEM_WIDTH, mobilenet.FIRST_WIDTH, mobilenet.HEAD_WIDTH
    stem, first, head = (scaled(width, net.channels) for width in fixed)
    conv = functools.partial(_conv, activation=activation, form=net.form)
    images = net.activations(images, mode)
    x = conv(images.shape[-1], stem, 3, 2, name="stem")(Pending(images), mode)
    x = Bottleneck(1, 3, first, 1, net.form, activation, name="first")(x, mode)
    y = run_layers(blend([x], net.form))
    x = conv(y.shape[3], head, name="head")(Pending(y), mode)
    features = blend([x], net.form).mean((1, 2), float)
    if drops and drops.features is not None:
        features *= drops.factors(drops.features, *features.shape, stream=1)
    logits = Dense(net.classes, random_bias=False, name="classifier")(features)
    if net.is_initializing():
        draw_kernels(net, normal=True)
    return logits
