"""The operations of the DARTS space, for all the edges that leave one node at once."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag

from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.convolution import convolve
from beta_darts_jax.layers.cpu.fused_fan import StageArrays, fused_fan
from beta_darts_jax.layers.normalization import BatchNorm, Mode
from beta_darts_jax.layers.pooling import pool
from beta_darts_jax.layers.windows import Window

IDENTITY, POINTWISE = Window("average", 1), Window("convolution", 1)
AUXILIARY_SKIP = "auxiliary_skip"
WINDOWS = {
    "max_pool_3x3": (Window("max", 3),),
    "avg_pool_3x3": (Window("average", 3),),
    "skip_connect": (IDENTITY,),
    "sep_conv_3x3": (Window("convolution", 3),) * 2,
    "sep_conv_5x5": (Window("convolution", 5),) * 2,
    "dil_conv_3x3": (Window("convolution", 3, dilation=2),),
    "dil_conv_5x5": (Window("convolution", 5, dilation=2),),
    # These are no candidates.
    AUXILIARY_SKIP: (IDENTITY,),
    "conv_1x1": (POINTWISE,),
    "factorized_reduce": (POINTWISE,),
}


class Stage(nn.Module):
    """A pool, or ReLU with a depthwise and a pointwise convolution; then batch normalisation.

    The edges lie side by side in the channels. They share a pool, which has no weights.
    """

    window: Window
    edges: int
    inputs: int
    outputs: int
    form: LayerForm
    normalizes: bool
    affine: bool
    blocks: int = 1
    """Each of this many groups of inputs makes its own group of outputs."""

    def setup(self) -> None:
        size, edges, is_spatial = self.window.size, self.edges, self.window.size > 1
        self.depthwise: Any = None
        if self._convolves and is_spatial:
            self.depthwise = self._kernel("depthwise", edges, size, size, self.inputs)
        if self._convolves:
            self.pointwise = self._kernel(
                "pointwise", edges, self.inputs // self.blocks, self.outputs
            )
        self.norm = BatchNorm(self._copies * self.outputs, self.affine) if self.normalizes else None

    def __call__(self, x: jax.Array, mode: Mode, ran: jax.Array | None) -> jax.Array:
        """The plain form. `x` is [batch, height, width, edges or 1, channels]."""
        if not self._convolves:
            x = pool(x[..., 0, :], self.window)[..., None, :] if self.window.size > 1 else x
        else:
            x = jnp.broadcast_to(nn.relu(x), (*x.shape[:3], self.edges, self.inputs))
            if self.depthwise is not None:
                kernel = jax.lax.collapse(jnp.moveaxis(self.depthwise, 0, 2), 2)[:, :, None]
                x = convolve(jax.lax.collapse(x, 3), kernel, self.window, self.form)
                x = x.reshape(*x.shape[:3], self.edges, self.inputs)
            x = jnp.einsum("nhwei,eio->nhweo", x, self._matrices().astype(x.dtype))
        if self.norm:
            x = self.norm(jax.lax.collapse(x, 3), mode, self._by_channel(ran)).reshape(x.shape)
        return x

    def arrays(self) -> StageArrays:
        """For the tuned form, which then calls `track`."""
        arrays = StageArrays(self.depthwise, self._matrices() if self._convolves else None)
        if self.norm:
            moments = self.norm.running.value.reshape(2, self._copies, -1).swapaxes(0, 1)
            affine = (self.norm.scale[None], self.norm.bias[None]) if self.affine else ()
            arrays = StageArrays(*arrays[:2], moments, *affine)
        return arrays

    def track(self, moments: Any, out: jax.Array, mode: Mode, ran: jax.Array | None) -> None:
        if self.norm and mode.training:
            self.norm.track(moments.swapaxes(0, 1).reshape(2, -1), out, mode, self._by_channel(ran))

    @property
    def _convolves(self) -> bool:
        return self.window.kind == "convolution"

    @property
    def _copies(self) -> int:
        return self.edges if self._convolves else 1

    def _kernel(self, name: str, *shape: int) -> jax.Array:
        """Holds the bound 1/√fan_in, until `draw_kernels`."""
        bound = 1 / math.sqrt(math.prod(shape[1:-1]))
        return self.param(name, nn.initializers.constant(bound), shape, float)

    def _matrices(self) -> jax.Array:
        if self.blocks == 1:
            return self.pointwise
        return jax.vmap(block_diag)(*jnp.split(self.pointwise, self.blocks, axis=-1))

    def _by_channel(self, ran: jax.Array | None) -> jax.Array | None:
        return ran.repeat(self.outputs)[None] if ran is not None and self._convolves else None


class Fan(nn.Module):
    """`edges` edges with one input, each a weighted sum of its own copies of `operations`."""

    operations: tuple[str, ...]
    """Keys of `WINDOWS`. A factorised reduce stands alone."""
    form: LayerForm
    edges: int = 1
    stride: int = 1
    outputs: int | None = None
    """The channels after a pointwise operation, if not those of the input."""
    searching: bool = False
    """In a supernet, normalisation has no scale or bias, and follows the pools too."""

    @nn.compact
    def __call__(
        self, x: jax.Array, mode: Mode, weights: Any = None, runs: jax.Array | None = None
    ) -> Sequence[jax.Array]:
        """Each edge's output. `weights` and `runs`, for a `Path`, are [edges, operations]."""
        outputs = self.outputs or x.shape[-1]
        if is_factorized := self.operations == ("factorized_reduce",):
            x = _diagonal_pairs(x)
        chains = [
            self._chain(name, x.shape[-1], outputs, is_factorized) for name in self.operations
        ]
        ones = jnp.ones((self.edges, len(chains)))
        weights = ones if weights is None else weights
        ran = [None] * len(chains) if runs is None else list(runs.T)

        if self.form == "tuned":
            windows = tuple(tuple(stage.window for stage in chain) for chain in chains)
            arrays = [[stage.arrays() for stage in chain] for chain in chains]
            flags = ones if runs is None else runs.astype(float)
            out, moments = fused_fan(windows, mode.training, x, arrays, weights, flags, mode.shares)
            edges = jnp.unstack(out)
            for chain, found, own in zip(chains, moments, ran, strict=True):
                for stage, each in zip(chain, found, strict=True):
                    stage.track(each, edges[0], mode, own)
            return edges

        terms, weights = [], weights if runs is None else jnp.where(runs, weights, 0)
        for chain, column, own in zip(chains, weights.T, ran, strict=True):
            y = x[..., None, :]
            for stage in chain:
                y = stage(y, mode, own)
            terms.append(y * column[None, None, None, :, None])
        return jnp.unstack(sum(terms[1:], terms[0]).astype(x.dtype), axis=3)

    def _chain(self, name: str, inputs: int, outputs: int, is_factorized: bool) -> list[Stage]:
        first, *others = WINDOWS[name]
        normalizes = first.kind == "convolution" or (self.searching and first != IDENTITY)
        settings = self.edges, inputs, outputs, self.form, normalizes, not self.searching
        windows = dataclasses.replace(first, stride=self.stride), *others
        return [
            Stage(window, *settings, 1 + is_factorized, name=f"{name}_{depth}")
            for depth, window in enumerate(windows)
        ]


class StemNorm(BatchNorm):
    """In the tuned form, a fan that only normalises: XLA is slow to sum over a large batch."""

    form: LayerForm = "plain"

    def __call__(self, x: jax.Array, mode: Mode, ran: jax.Array | None = None) -> jax.Array:
        if self.form != "tuned":
            return super().__call__(x, mode, ran)
        one = jnp.ones((1, 1))
        arrays = StageArrays(
            None, None, self.running.value[None], self.scale[None], self.bias[None]
        )
        out, [[moments]] = fused_fan(
            ((IDENTITY,),), mode.training, x, [[arrays]], one, one, mode.shares
        )
        if mode.training:
            self.track(moments[0], x, mode, ran)
        return out[0]


def is_fan_kernel(path: tuple[str, ...]) -> bool:
    return path[-1] in ("depthwise", "pointwise") and path[-2][:-2] in WINDOWS


def _diagonal_pairs(x: jax.Array) -> jax.Array:
    """Every other pixel of every other row, beside its neighbour below and to the right."""
    batch, height, width, channels = x.shape
    x = jnp.pad(x, [(0, 0), (0, height % 2), (0, width % 2), (0, 0)])
    squares = x.reshape(batch, -1, 2, x.shape[2] // 2, 2, channels)
    return jnp.concatenate([squares[:, :, 0, :, 0], squares[:, :, 1, :, 1]], axis=-1)
