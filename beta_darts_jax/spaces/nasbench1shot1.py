"""The three spaces of NAS-Bench-1Shot1 (Zela et al., 2020), whose operations sit on the nodes."""

import functools
from collections.abc import Mapping
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from beta_darts_jax.choices import Mixture, Path
from beta_darts_jax.config.functions import name_of
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.shared import Form
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.genotypes.nasbench101 import OPERATIONS, PARAMETER_FREE, PARENT_COUNTS, Cell
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.conv_norm import ConvNorm, blend, branch, run_chosen
from beta_darts_jax.layers.edges import on_some_channels
from beta_darts_jax.layers.initialization import draw_kernels
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.operations import Operation, ReluConvNorm, UserOperation
from beta_darts_jax.layers.pending import Pending
from beta_darts_jax.layers.windows import Window
from beta_darts_jax.spaces.darts_skeleton import classify
from beta_darts_jax.spaces.supernet import Supernet

_POOL = Window("max", 3)
_DOWNSAMPLE = Window("max", 2, stride=2)  # Padded, so that 32 becomes 17 and then 9.
_KERNEL_SIZES = {"conv3x3-bn-relu": 3, "conv1x1-bn-relu": 1}
# The authors' program passes TensorFlow's decay where PyTorch expects its complement.
_conv = functools.partial(ConvNorm, activation="relu", new_batch_weight=0.997)


class Block(nn.Module):
    """The weighted sum of a node's operations."""

    channels: int
    options: tuple[str, ...]
    form: LayerForm
    operations: tuple[Operation, ...]

    def setup(self) -> None:
        self.conv = {
            name: _conv(self.channels, self.channels, size)
            for name, size in _KERNEL_SIZES.items()
            if name in self.options
        }
        self.own = {name_of(each): UserOperation(each, self.form) for each in self.operations}

    def __call__(self, x: jax.Array, weights: jax.Array, mode: Mode, is_path: bool) -> jax.Array:
        """In a mixture, one more weight than there are options is that of an auxiliary skip."""

        def run_one(block: Block, index: int, x: jax.Array) -> jax.Array:
            return blend(block._outputs(self.options[index : index + 1], x, mode), self.form)

        if is_path:
            return run_chosen(self, run_one, weights, x)
        terms = [*self._outputs(self.options, x, mode), Pending(x)]
        return blend(terms[: len(weights)], self.form, weights)

    def _outputs(self, options: tuple[str, ...], x: jax.Array, mode: Mode) -> list[Pending]:
        standard = [self.conv.get(name, _POOL) for name in options if name not in self.own]
        outputs = branch(standard, Pending(x), mode, self.form) if standard else []
        return outputs + [Pending(self.own[name](x, mode)) for name in options if name in self.own]


class MixedCell(nn.Module):
    """Each block mixes its own projection of the input with the earlier blocks."""

    channels: int
    options: tuple[str, ...]
    form: LayerForm
    operations: tuple[Operation, ...]
    channel_groups: int
    auxiliary_skip: bool

    @nn.compact
    def __call__(self, x: jax.Array, selection: Any, mode: Mode) -> jax.Array:
        rows, width, form = selection.weights["ops"], self.channels, self.form
        if self.auxiliary_skip and isinstance(selection, Mixture):
            rows = jnp.column_stack([rows, jnp.full(len(rows), selection.auxiliary_skip)])
        widths = [width] * len(rows) + [width * len(rows)]
        layers = [_conv(x.shape[3], w, name=f"projection_{n}") for n, w in enumerate(widths, 1)]
        *projections, whole = branch(layers, Pending(x), mode, form)

        blocks: list[Pending] = []
        for number, (projection, row) in enumerate(zip(projections, rows, strict=True), 1):
            shares = selection.weights.get(f"inputs{number}")
            mixed = blend([projection, *blocks], form, None if shares is None else shares[0])
            part = width // self.channel_groups
            block = Block(part, self.options, form, self.operations, name=f"block_{number}")
            out = block(mixed[..., :part], row, mode, isinstance(selection, Path))
            blocks.append(Pending(on_some_channels(out, mixed) if part < width else out))
        offsets = 0, *range(0, widths[-1], width)
        return blend([whole, *blocks], form, selection.weights["output"][0], offsets)


class NasBench1Shot1(Supernet):
    """The supernet: `layers` cells at each of the widths `channels` × 1, 2 and 4."""

    number: int = 3
    """Which of the three spaces."""
    layers: int = 3
    auxiliary_skip: bool = False

    @classmethod
    def of(cls, config: SearchConfig, classes: int, form: Form) -> Self:
        supernet = super().of(config, classes, form)
        return supernet.clone(
            number=int(config.space[-1]), auxiliary_skip=bool(config.auxiliary_skip)
        )

    @property
    def choices(self) -> tuple[ChoiceGroup, ...]:
        """A node that takes all the earlier ones has no choice of inputs."""
        counts = PARENT_COUNTS[self.number]
        rows = *(f"block {node}" for node in range(1, len(counts))), "output"
        groups = [self.operation_choices("ops", rows[:-1], OPERATIONS, PARAMETER_FREE)]
        for index, (name, count) in enumerate(zip(self._input_groups, counts, strict=True)):
            if count < len(nodes := tuple(map(str, range(index + 1)))):
                groups += [
                    ChoiceGroup(name, (rows[index],), nodes, chooses_inputs=True, keeps=count)
                ]
        return tuple(groups)

    @nn.compact
    def __call__(self, images: jax.Array, selection: Any, mode: Mode) -> jax.Array:
        images = self.activations(images, mode)
        stem = _conv(images.shape[-1], self.channels, 3, form=self.form, name="stem")
        x = blend([stem(Pending(images), mode)], self.form)
        kind = nn.remat(MixedCell) if self.remat else MixedCell
        settings = self.form, self.operations, self.channel_groups, self.auxiliary_skip
        for number in range(3 * self.layers):
            stage, place = divmod(number, self.layers)
            if stage and not place:
                x = branch([_DOWNSAMPLE], Pending(x), mode, self.form)[0].values
            cell = kind(
                self.channels << stage, self.choices[0].options, *settings, name=f"cell_{number}"
            )
            x = cell(x, selection, mode)
        head = ReluConvNorm(x.shape[3], 4 * self.channels, 1, self.form, affine=False, name="head")
        logits = classify(self, head(x, mode))
        if self.is_initializing():
            draw_kernels(self)
        return logits

    @nn.nowrap
    def derive(self, alpha: Mapping[str, ArrayLike]) -> str:
        """Each block keeps its strongest operation, and each node its strongest inputs."""
        options, counts = self.choices[0].options, PARENT_COUNTS[self.number]
        rows = (
            np.ravel(alpha.get(name, np.zeros(node)))
            for node, name in enumerate(self._input_groups, 1)
        )
        ranked = (np.argsort(-row, stable=True).tolist() for row in rows)
        parents = [sorted(nodes[:count]) for nodes, count in zip(ranked, counts, strict=True)]
        return str(Cell.of(parents, [options[best] for best in np.argmax(alpha["ops"], axis=1)]))

    @property
    def _input_groups(self) -> list[str]:
        return [*(f"inputs{node}" for node in range(1, len(PARENT_COUNTS[self.number]))), "output"]
