"""An edge of a cell: every candidate operation, or the chosen one."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from beta_darts_jax.genotypes.nasbench201 import OPERATIONS
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.cpu.fused_edge import fused_edge
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.operations import Operation, ReluConvNorm, UserOperation
from beta_darts_jax.layers.pooling import average_pool_3x3

_FUSED = tuple(
    map(OPERATIONS.index, ("nor_conv_1x1", "nor_conv_3x3", "skip_connect", "avg_pool_3x3"))
)


class MixedEdge(nn.Module):
    """The weighted sum of NAS-Bench-201's operations and then the user's (DARTS, Eq. 2)."""

    channels: int
    form: LayerForm
    operations: tuple[Operation, ...] = ()

    def setup(self) -> None:
        self.nor_conv_1x1, self.nor_conv_3x3 = (
            ReluConvNorm(self.channels, self.channels, size, self.form, affine=False)
            for size in (1, 3)
        )
        self.own = [UserOperation(operation, self.form) for operation in self.operations]

    def __call__(
        self, x: jax.Array, weights: jax.Array, mode: Mode, is_path: bool = False
    ) -> jax.Array:
        """With `is_path`, `weights` are the gates of a `Path`."""
        chosen = weights.argmax() if is_path else None
        if self.form == "tuned":
            terms, unfused = [self._fused(x, weights, mode, chosen)], len(OPERATIONS)
        else:
            terms, unfused = [], 1  # `none` adds nothing.
        others = range(unfused, len(weights))

        if chosen is None:
            terms += [weights[index] * self._run(x, mode, index) for index in others]
        elif others:
            branches = [
                functools.partial(MixedEdge._run, mode=mode, index=index) for index in (0, *others)
            ]
            out = nn.switch(jnp.maximum(chosen - unfused + 1, 0), branches, self, x)
            terms.append(weights[chosen] * out)
            if self.form != "tuned":
                terms.append(weights.sum(where=jnp.arange(len(weights)) != chosen))
        return sum(terms[1:], terms[0])

    def _run(self, x: jax.Array, mode: Mode, index: int) -> jax.Array:
        layers: list[Callable[[jax.Array, Mode], jax.Array]] = [
            lambda x, _: jnp.zeros_like(x),
            lambda x, _: x,
            self.nor_conv_1x1,
            self.nor_conv_3x3,
            lambda x, _: average_pool_3x3(x),
            *self.own,
        ]
        return layers[index](x, mode)

    def _fused(
        self, x: jax.Array, weights: jax.Array, mode: Mode, chosen: jax.Array | None
    ) -> jax.Array:
        layers = self.nor_conv_1x1, self.nor_conv_3x3
        kernels = tuple(layer.conv.kernel for layer in layers)
        order = np.array([*_FUSED, *(i for i in range(len(weights)) if i not in _FUSED)])
        runs = None if chosen is None else order == chosen
        fixed = None
        if not mode.training:
            fixed = jnp.stack([layer.norm.running.value for layer in layers], axis=1)
        reordered = jnp.stack([weights[index] for index in order.tolist()])
        out, moments = fused_edge(x, kernels, reordered, mode.shares, fixed, runs)
        if mode.training:
            for branch, layer in enumerate(layers):
                layer.norm.track(
                    moments[:, branch], x, mode, None if runs is None else runs[branch]
                )
        return out


def on_some_channels(edge: MixedEdge, x: jax.Array, *arguments: Any) -> jax.Array:
    """PC-DARTS: the first channels pass through `edge` and the rest around it, then all are
    shuffled so that the next edge takes others."""
    changed = edge(x[..., : edge.channels], *arguments)
    groups = [changed, *jnp.split(x, x.shape[-1] // edge.channels, axis=-1)[1:]]
    return jnp.stack(groups, axis=-1).reshape(x.shape)
