"""The supernet of the DARTS space (Liu et al., 2019): normal and reduction cells of 14 edges."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import path_aware_map
from numpy.typing import ArrayLike
from scipy.special import softmax

from beta_darts_jax.choices import Mixture, Path, Sample, Selection
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.shared import Form
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.genotypes.darts import (
    EDGES,
    NODES,
    OPERATIONS,
    PARAMETER_FREE,
    Genotype,
    reductions,
)
from beta_darts_jax.layers.darts_edges import Edges, as_branches, weights_of
from beta_darts_jax.layers.edges import on_some_channels
from beta_darts_jax.layers.fans import AUXILIARY_SKIP
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.picks import Picks, Stacks, add_picks
from beta_darts_jax.spaces.darts_skeleton import Cell, cifar_stem, classify, run_cells
from beta_darts_jax.spaces.supernet import SampledSupernet

_KINDS = ("normal", "reduce")
_ROWS = {node: tuple(EDGES.index((node, source)) for source in range(node)) for node in NODES}
_LEAVING = {
    source: tuple(_ROWS[node][source] for node in NODES if node > source)
    for source in range(NODES[-1])
}


class MixedCell(Cell):
    """Each node sums a mixed edge from every earlier state."""

    searching: bool = True
    options: tuple[str, ...] = ()
    channel_groups: int = 1
    auxiliary_skip: bool = False

    @nn.nowrap
    def nodes(self, states: list[jax.Array], mode: Mode, *arguments: Any) -> Sequence[jax.Array]:
        (selection,), kind, nodes = arguments, _KINDS[self.reduces], dict(enumerate(states))
        options, weights, runs = self.options, selection.weights[kind], None
        if isinstance(selection, Path):
            runs = jax.nn.one_hot(weights.argmax(1), len(options), dtype=bool)
        elif self.auxiliary_skip:
            options = (*options, AUXILIARY_SKIP)
            weights = jnp.column_stack([weights, jnp.full(len(EDGES), selection.auxiliary_skip)])

        for source, leaving in _LEAVING.items():
            x, stride, rows = nodes[source], self.stride(source), np.array(leaving)
            targets = [node for node in NODES if node > source]
            edges = Edges(options, self.form, stride, self.operations, True, name=f"from_{source}")
            part = x[..., : self.channels // self.channel_groups]
            outputs = edges(part, weights[rows], mode, runs if runs is None else runs[rows])
            if self.channel_groups > 1 and stride > 1:
                x = nn.max_pool(x, (2, 2), (2, 2), "SAME")
            for target, out in zip(targets, outputs, strict=True):
                if self.channel_groups > 1:
                    share = selection.weights[f"{kind}_node_{target}"][0, source]
                    out = on_some_channels(out, x) * share.astype(x.dtype)
                nodes[target] = nodes[target] + out if target in nodes else out
        return [nodes[node] for node in NODES]


class SampledCell(Cell):
    """Each node sums its picks, with the weights of a `MixedCell` and the batch's statistics."""

    searching: bool = True
    options: tuple[str, ...] = ()

    @nn.nowrap
    def nodes(self, states: list[jax.Array], mode: Mode, *arguments: Any) -> Sequence[jax.Array]:
        (sample,), stride = arguments, self.stride(0)
        rows, options = jnp.asarray(sample.picks[_KINDS[self.reduces]]).T
        targets, sources = jnp.array(EDGES)[rows].T
        if "none" in self.options:
            options = jnp.where(options == self.options.index("none"), -1, options)

        def add_from(among: range, stacks: Stacks) -> jax.Array:
            """The first stack starts with the states `among`, and the last ends with the nodes."""
            settings = self.options, self.form, self.stride(among[0]), self.operations, True
            layer, weights = Edges(*settings, parent=None), self.variables["params"]
            held = [(weights.get(f"from_{s}", {}), len(_LEAVING[s])) for s in among]
            matches = rows[:, None] == np.concatenate([_LEAVING[s] for s in among])[None]
            picks = Picks(
                branch=jnp.where(matches.any(1), options, -1),
                edge=matches.argmax(1),
                source=sources - among[0],
                target=targets - NODES[-1] + len(stacks[-1]) - 1,
            )
            return add_picks(*as_branches(layer, held), stacks, picks, mode)[-1][-len(NODES) :]

        zeros = [jnp.zeros_like(states[0][:, ::stride, ::stride])] * len(NODES)
        if self.reduces:  # Its inputs are larger than its nodes.
            nodes = add_from(range(2), (jnp.stack(states), jnp.stack(zeros)))
            nodes = add_from(range(2, NODES[-1]), (nodes,))
        else:
            nodes = add_from(range(NODES[-1]), (jnp.stack(states + zeros),))
        return jnp.unstack(nodes)


class Darts(SampledSupernet):
    """The supernet: `layers` cells, of which those at a third and at two thirds are reductions."""

    layers: int = 8
    auxiliary_skip: bool = False

    never_derived: ClassVar[tuple[str, ...]] = ("none",)
    rival_rows: ClassVar[Mapping[str, tuple[int, ...]]] = {f"node {n}": _ROWS[n] for n in NODES[1:]}
    slots = tuple((rows, rows) for rows in _ROWS.values())
    first_operation: ClassVar[str] = "sep_conv_3x3"

    @classmethod
    def of(cls, config: SearchConfig, classes: int, form: Form) -> Self:
        return super().of(config, classes, form).clone(auxiliary_skip=bool(config.auxiliary_skip))

    @property
    def choices(self) -> tuple[ChoiceGroup, ...]:
        cells = (self.edge_choices(kind, EDGES, OPERATIONS, PARAMETER_FREE) for kind in _KINDS)
        return *cells, *(g for kind in _KINDS for g in self.input_choices(f"{kind}_node", NODES))

    @nn.compact
    def __call__(self, images: jax.Array, selection: Selection | Sample, mode: Mode) -> jax.Array:
        if isinstance(selection, Sample) and (self.is_initializing() or not mode.training):
            selection = Mixture(selection.counts(self.choices))  # Mixed cells own the variables.
        cell: type[Cell] = SampledCell
        settings: dict[str, Any] = {"options": self.choices[0].options}
        if not isinstance(selection, Sample):
            cell = MixedCell
            settings.update(channel_groups=self.channel_groups, auxiliary_skip=self.auxiliary_skip)
        inputs = cifar_stem(self, images, mode)
        *_, x = run_cells(self, inputs, mode, cell, lambda _: (selection,), **settings)
        return classify(self, x)

    @nn.nowrap
    def derive(self, alpha: Mapping[str, ArrayLike]) -> str:
        """Each node keeps the two edges whose best operation but `none` has the most weight."""
        options = self.choices[0].options
        beta = {name: softmax(np.asarray(rows, float), axis=1) for name, rows in alpha.items()}

        def inputs(kind: str) -> tuple[tuple[str, int], ...]:
            weights, kept = np.where(np.isin(options, self.never_derived), -1, beta[kind]), []
            for node, rows in _ROWS.items():
                edges = weights[list(rows)]
                scores = edges.max(1) * np.ravel(beta.get(f"{kind}_node_{node}", 1))
                best = np.argsort(-scores, stable=True)[:2]
                kept += [(options[edges[source].argmax()], source) for source in best]
            return tuple(kept)

        return str(Genotype(inputs("normal"), NODES, inputs("reduce"), NODES))

    @nn.nowrap
    def genotype_of(self, sample: Sample) -> str:
        names = (*self.choices[0].options, "none")  # The last is for the option −1.
        normal, reduce = (
            tuple((names[option], EDGES[row][1]) for row, option in np.asarray(sample.picks[kind]))
            for kind in _KINDS
        )
        return str(Genotype(normal, NODES, reduce, NODES))

    @nn.nowrap
    def belonging_to(self, weights: Any, chosen: Mapping[str, jax.Array]) -> Any:
        options = self.choices[0].options
        kinds = {f"cell_{n}": _KINDS[n in reductions(self.layers)] for n in range(self.layers)}
        rows = {f"from_{source}": np.array(each) for source, each in _LEAVING.items()}

        def mask(path: tuple[Any, ...], kernel: jax.Array) -> jax.Array:
            if path[1] not in rows:
                return jnp.array(True)
            columns = chosen[kinds[path[0]]][rows[path[1]]].T
            return weights_of(dict(zip(options, columns, strict=True)), path[2:], kernel.ndim)

        return path_aware_map(mask, weights)
