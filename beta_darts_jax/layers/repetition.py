"""Several blocks of one shape in a row."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


class Repeated(nn.Module):
    """Applies `depth` copies of a block in turn; their variables are stacked on a leading axis.

    The block is traced once, as under `nn.scan`, but no loop has to copy its activations.
    """

    make_block: Callable[..., nn.Module]
    depth: int
    remat: bool = False
    """Keep only each block's input for the backward pass, and compute the rest again."""

    @nn.compact
    def __call__(self, x: jax.Array, *shared: Any) -> jax.Array:
        block = self.make_block(parent=None)
        if self.is_initializing():
            keys = jax.random.split(self.make_rng("params"), self.depth)
            self._store(jax.vmap(lambda key: block.init(key, x, *shared))(keys))
            return x

        updates, apply = [], functools.partial(_apply, block)
        apply_block = jax.checkpoint(apply) if self.remat else apply
        for variables in _unstack(self.variables) or [{}] * self.depth:
            x, updated = apply_block(variables, x, *shared)
            updates.append(updated)
        if self.is_mutable_collection("batch_stats"):
            self._store(_stack(updates))
        return x

    def _store(self, variables: Any) -> None:
        for collection, entries in variables.items():
            for name, value in entries.items():
                self.put_variable(collection, name, value)


@functools.partial(jax.jit, static_argnums=0)
def _apply(block: nn.Module, variables: Any, *arguments: Any) -> Any:
    return block.apply(variables, *arguments, mutable="batch_stats")


def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def _unstack(tree: Any) -> list[Any]:
    leaves, structure = jax.tree.flatten(tree)
    return [
        jax.tree.unflatten(structure, each) for each in zip(*map(jnp.unstack, leaves), strict=True)
    ]
