"""The NAS-Bench-201 space (Dong and Yang, 2020): one cell of six edges, in three stages."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import path_aware_map
from numpy.typing import ArrayLike

from beta_darts_jax.choices import Mixture, Path, Sample, Selection
from beta_darts_jax.config.functions import name_of
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.genotypes.nasbench201 import EDGES, NODES, OPERATIONS, PARAMETER_FREE, Cell
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.conv_norm import blend
from beta_darts_jax.layers.convolution import Conv, Dense
from beta_darts_jax.layers.edges import MixedEdge, fixed_edge, on_some_channels
from beta_darts_jax.layers.normalization import BatchNorm, Mode
from beta_darts_jax.layers.operations import Operation, ReluConvNorm
from beta_darts_jax.layers.pending import Pending
from beta_darts_jax.layers.pooling import halve
from beta_darts_jax.layers.repetition import Repeated
from beta_darts_jax.spaces.classifier import Classifier
from beta_darts_jax.spaces.network import Drops, Logits, Network
from beta_darts_jax.spaces.supernet import SampledSupernet

_EDGE_NAMES = [f"edge_{target}_from_{source}" for target, source in EDGES]


class MixedCell(nn.Module):
    form: LayerForm
    operations: tuple[Operation, ...]
    channel_groups: int

    @nn.compact
    def __call__(self, x: jax.Array, selection: Selection, mode: Mode) -> jax.Array:
        width, rows = x.shape[-1] // self.channel_groups, list(selection.weights["cell"])

        def edge(x: jax.Array, target: int, source: int, name: str) -> jax.Array:
            layer = MixedEdge(width, self.form, self.operations, name=name)
            weights = rows[EDGES.index((target, source))]
            out = layer(x[..., :width], weights, mode, isinstance(selection, Path))
            if self.channel_groups > 1:
                out = on_some_channels(out, x)
            if (inputs := selection.weights.get(f"node_{target}")) is not None:
                out *= inputs[0, source].astype(x.dtype)
            return out

        return _run_cell(x, edge, functools.partial(functools.reduce, operator.add))


class FixedCell(nn.Module):
    form: LayerForm
    operations: tuple[Operation, ...]
    cell: Cell

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        def edge(x: jax.Array, target: int, source: int, name: str) -> Pending:
            operation = self.cell.operations[EDGES.index((target, source))]
            return fixed_edge(operation, x, mode, self.form, self.operations, name)

        return _run_cell(x, edge, functools.partial(blend, form=self.form))


class Reduction(nn.Module):
    """The residual block that halves the sides and doubles the channels."""

    form: LayerForm

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        narrow, wide = x.shape[-1], 2 * x.shape[-1]
        main = ReluConvNorm(narrow, wide, 3, self.form, stride=2, name="first")(x, mode)
        main = ReluConvNorm(wide, wide, 3, self.form, name="second")(main, mode)
        return main + Conv(narrow, wide, 1, self.form, name="shortcut")(halve(x))


class NasBench201(SampledSupernet):
    """The supernet: `layers` cells at each of the widths `channels` × 1, 2 and 4."""

    slots = tuple(((row,),) for row in range(len(EDGES)))
    first_operation: ClassVar[str] = "nor_conv_3x3"

    @property
    def choices(self) -> tuple[ChoiceGroup, ...]:
        cell = self.edge_choices("cell", EDGES, OPERATIONS, PARAMETER_FREE)
        return cell, *self.input_choices("node", NODES[1:])

    @nn.compact
    def __call__(self, images: jax.Array, selection: Selection | Sample, mode: Mode) -> jax.Array:
        if isinstance(selection, Sample):
            # With no pick, an edge of a path runs `none`. Only a mixture can make the variables.
            kind = Mixture if self.is_initializing() else Path
            selection = kind(selection.counts(self.choices))
        rows, every = selection.weights["cell"], [*OPERATIONS, *map(name_of, self.operations)]
        if self.candidates:  # The others stay in the edge, with no weight.
            columns = np.array([every.index(option) for option in self.choices[0].options])
            rows = jnp.zeros((len(rows), len(every))).at[:, columns].set(rows)
        if isinstance(selection, Mixture):
            # Every edge has stride 1, so the auxiliary skip is the same as `skip_connect`.
            rows = rows.at[:, OPERATIONS.index("skip_connect")].add(selection.auxiliary_skip)
        selection = type(selection)(selection.weights | {"cell": rows})
        cell = functools.partial(MixedCell, self.form, self.operations, self.channel_groups)
        return _run_network(self, images, mode, cell, selection)

    @nn.nowrap
    def derive(self, alpha: Mapping[str, ArrayLike]) -> str:
        """Each edge keeps its strongest operation, `none` included."""
        options = self.choices[0].options
        return str(Cell(tuple(options[best] for best in np.argmax(alpha["cell"], axis=1))))

    @nn.nowrap
    def genotype_of(self, sample: Sample) -> str:
        names = (*self.choices[0].options, "none")  # The last is for the option −1.
        return str(Cell(tuple(names[option] for _, option in np.asarray(sample.picks["cell"]))))

    @nn.nowrap
    def belonging_to(self, weights: Any, chosen: Mapping[str, jax.Array]) -> Any:
        columns = dict(zip(self.choices[0].options, chosen["cell"].T, strict=True))
        columns |= {f"own_{n}": columns[name_of(own)] for n, own in enumerate(self.operations)}

        def mask(path: tuple[Any, ...], _: jax.Array) -> jax.Array:
            if path[1] not in _EDGE_NAMES:
                return jnp.array(True)
            return columns.get(path[2], jnp.zeros(len(EDGES), bool))[_EDGE_NAMES.index(path[1])]

        return path_aware_map(mask, weights)


class NasBench201Network(Network):
    """The network that the benchmark trained for a `Cell`."""

    @nn.compact
    def __call__(self, images: jax.Array, mode: Mode, drops: Drops | None = None) -> Logits:
        if (drops and drops.paths is not None) or self.auxiliary_head or self.stem != "cifar":
            raise UserError("This network has one stem, and no drop path or auxiliary head.")
        cell = functools.partial(FixedCell, self.form, self.operations, self.genotype)
        return Logits(_run_network(self, images, mode, cell))


def _run_cell(
    x: jax.Array,
    edge: Callable[[jax.Array, int, int, str], Any],
    add_up: Callable[[list[Any]], jax.Array],
) -> jax.Array:
    """Each node sums an edge from every earlier node; the last node is the output."""
    nodes, names = [x], dict(zip(EDGES, _EDGE_NAMES, strict=True))
    for target in NODES:
        nodes.append(
            add_up([edge(node, target, s, names[target, s]) for s, node in enumerate(nodes)])
        )
    return nodes[-1]


def _run_network(
    net: Classifier, images: jax.Array, mode: Mode, cell: Callable[..., nn.Module], *arguments: Any
) -> jax.Array:
    x = net.activations(images, mode)
    x = Conv(x.shape[-1], net.channels, 3, net.form, name="stem")(x)
    x = BatchNorm(net.channels, name="stem_norm")(x, mode)
    for stage in (1, 2, 3):
        if stage > 1:
            x = Reduction(net.form, name=f"reduction_{stage - 1}")(x, mode)
        x = Repeated(cell, net.layers, net.remat, name=f"stage_{stage}")(x, *arguments, mode)
    x = nn.relu(BatchNorm(x.shape[-1], name="head_norm")(x, mode))
    return Dense(net.classes, name="classifier")(x.mean((1, 2), float))
