"""Edges of the DARTS space: the mixed ones of a supernet, and the fixed ones of a network."""

from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp

from beta_darts_jax.config.functions import name_of
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.fans import AUXILIARY_SKIP, Fan
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.operations import Operation, UserOperation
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


def weights_of(chosen: Mapping[str, jax.Array], path: tuple[str, ...], rank: int) -> jax.Array:
    """A mask for the array at `path` in `Edges`, from each option's flags for the edges."""
    owner = path[1] if path[0] == "fan" else path[0]
    if owner.startswith("own_"):
        name, _, edge = owner.removeprefix("own_").rpartition("_")
        return chosen[name][int(edge)]
    flags = chosen.get(owner.rstrip("01").removesuffix("_"), jnp.array(False))
    return flags.reshape(-1, *(1,) * (rank - 1))
