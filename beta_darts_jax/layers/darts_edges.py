"""Edges of the DARTS space: the mixed ones of a supernet, and the fixed ones of a network."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from beta_darts_jax.config.functions import name_of
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.fans import AUXILIARY_SKIP, Fan
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.operations import Operation, UserOperation
from beta_darts_jax.layers.picks import Branch
from beta_darts_jax.layers.pooling import pool
from beta_darts_jax.layers.windows import Window


class Edges(nn.Module):
    """The edges that leave one node. Each is a weighted sum of `options`."""

    options: tuple[str, ...]
    """The space's operations, the names of the user's, or `AUXILIARY_SKIP`."""
    form: LayerForm
    stride: int
    operations: tuple[Operation, ...] = ()
    """The user's. At stride 2 they follow a 3×3 average pool."""
    searching: bool = False

    @nn.compact
    def __call__(
        self, x: jax.Array, weights: jax.Array, mode: Mode, runs: jax.Array | None = None
    ) -> list[jax.Array]:
        """Each edge's output. `weights` and `runs`, for a `Path`, are [edges, options]."""
        edges, own = len(weights), {name_of(each): each for each in self.operations}
        skips = [name for name in ("skip_connect", AUXILIARY_SKIP) if name in self.options]
        apart = {"none", *own, *(skips if self.stride > 1 else ())}
        terms = []

        def run_fan(name: str, options: list[str], operations: list[str], stride: int) -> None:
            columns = jnp.array([self.options.index(option) for option in options])
            fan = Fan(tuple(operations), self.form, edges, stride, None, self.searching, name=name)
            terms.append(
                fan(x, mode, weights[:, columns], runs if runs is None else runs[:, columns])
            )

        if together := [name for name in self.options if name not in apart]:
            run_fan("fan", together, together, self.stride)
        for name in skips if self.stride > 1 else ():
            run_fan(name, [name], ["factorized_reduce"], 1)
        for name in (name for name in own if name in self.options):
            column = self.options.index(name)
            factors = (weights if runs is None else jnp.where(runs, weights, 0))[:, column]
            source = pool(x, Window("average", 3, stride=2)) if self.stride > 1 else x
            layers = [
                UserOperation(own[name], self.form, name=f"own_{name}_{e}") for e in range(edges)
            ]
            terms.append(
                [
                    f.astype(x.dtype) * layer(source, mode)
                    for f, layer in zip(factors, layers, strict=True)
                ]
            )
        if runs is not None:
            terms.append(list(weights.sum(1, where=~runs).astype(x.dtype)))
        zeros = jnp.zeros_like(x[:, :: self.stride, :: self.stride])
        return [sum((each[edge] for each in terms), zeros) for edge in range(edges)]


def as_branches(
    layer: Edges, held: Sequence[tuple[Any, int]]
) -> tuple[tuple[Branch, ...], jax.Array]:
    """For `add_picks`: a branch for each option, and a row of weights for each edge.

    `held` lists the weights and the number of edges of several layers like `layer`.
    """
    fans = [{name: each[name] for name in each if not name.startswith("own_")} for each, _ in held]
    # With a leading axis over the edges, these are the weights of a layer of one edge.
    by_edge = jax.tree.map(lambda *kernels: jnp.concatenate(kernels)[:, None], *fans)
    for name in map(name_of, layer.operations):
        copies = [each.get(f"own_{name}_{e}", {}) for each, edges in held for e in range(edges)]
        by_edge[f"own_{name}_0"] = jax.tree.map(lambda *arrays: jnp.stack(arrays), *copies)

    count = sum(edges for _, edges in held)
    rows = jax.vmap(lambda edge: ravel_pytree(edge)[0], axis_size=count)(by_edge)
    _, unravel = ravel_pytree(jax.tree.map(lambda arrays: arrays[0], by_edge))
    alone = (layer.clone(options=(option,), parent=None) for option in layer.options)
    return tuple(functools.partial(_run_alone, each, unravel) for each in alone), rows


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run_alone(layer: Edges, unravel: Any, row: jax.Array, x: jax.Array, mode: Mode) -> jax.Array:
    """With running statistics that are made here, and dropped."""
    if (layer.options, layer.stride) == (("skip_connect",), 1):
        return x
    variables = {"params": unravel(row)}
    (out,), _ = layer.apply(variables, x, jnp.ones((1, 1)), mode, mutable="batch_stats")
    return out


def weights_of(chosen: Mapping[str, jax.Array], path: tuple[str, ...], rank: int) -> jax.Array:
    """A mask for the weights at `path` in `Edges`, from each option's flags for the edges."""
    if path[0].startswith("own_"):
        name, _, edge = path[0].removeprefix("own_").rpartition("_")
        return chosen[name][int(edge)]
    option = path[1].rpartition("_")[0] if path[0] == "fan" else path[0]
    return chosen.get(option, jnp.array(False)).reshape(-1, *(1,) * (rank - 1))
