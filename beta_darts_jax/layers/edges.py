"""An edge of a cell: every candidate operation, or the chosen one."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from beta_darts_jax.config.functions import name_of
from beta_darts_jax.genotypes.nasbench201 import KERNEL_SIZES, OPERATIONS
from beta_darts_jax.layers.backend import LayerForm
from beta_darts_jax.layers.conv_norm import branch, pending
from beta_darts_jax.layers.cpu.fused_edge import fused_edge
from beta_darts_jax.layers.fans import Fan
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.operations import Operation, ReluConvNorm, UserOperation
from beta_darts_jax.layers.pending import Pending
from beta_darts_jax.layers.pooling import pool
from beta_darts_jax.layers.windows import Window

_FUSED = tuple(
    map(OPERATIONS.index, ("nor_conv_1x1", "nor_conv_3x3", "skip_connect", "avg_pool_3x3"))
)

_WEIGHTLESS: dict[str, Callable[[jax.Array, Mode], jax.Array]] = {
    "none": lambda x, _: jnp.zeros_like(x),
    "skip_connect": lambda x, _: x,
    "avg_pool_3x3": lambda x, _: pool(x),
}


class FixedConv(ReluConvNorm):
    """In a stand-alone network, which leaves the normalisation to the sum that reads it."""

    @property
    def window(self) -> Window:
        return Window("convolution", self.size)

    @property
    def kernel(self) -> jax.Array:
        return self.conv.kernel

    def pending(self, y: jax.Array, moments: jax.Array, mode: Mode) -> Pending:
        return pending(self.norm, y, moments, mode)

    def term(self, x: jax.Array, mode: Mode) -> Pending:
        return branch([self], Pending(x, activation="relu"), mode, self.form)[0]


def fixed_edge(
    operation: str, x: jax.Array, mode: Mode, form: LayerForm, own: tuple[Operation, ...], name: str
) -> Pending:
    """One of NAS-Bench-201's operations or the user's, in a stand-alone network."""
    if operation in KERNEL_SIZES:
        width = x.shape[-1]
        return FixedConv(width, width, KERNEL_SIZES[operation], form, name=name).term(x, mode)
    if operation == "avg_pool_3x3":
        return Pending(Fan((operation,), form, name=name)(x, mode)[0])
    if operation in _WEIGHTLESS:
        return Pending(_WEIGHTLESS[operation](x, mode))
    layer = UserOperation({name_of(each): each for each in own}[operation], form, name=name)
    return Pending(layer(x, mode))


class MixedEdge(nn.Module):
    """The weighted sum of NAS-Bench-201's operations and then the user's (DARTS, Eq. 2)."""

    channels: int
    form: LayerForm
    operations: tuple[Operation, ...] = ()

    def setup(self) -> None:
        self.nor_conv_1x1, self.nor_conv_3x3 = (
            ReluConvNorm(self.channels, self.channels, size, self.form, affine=False)
            for size in KERNEL_SIZES.values()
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
        return sum(terms[1:], terms[0]).astype(x.dtype)

    def _run(self, x: jax.Array, mode: Mode, index: int) -> jax.Array:
        if index >= len(OPERATIONS):
            return self.own[index - len(OPERATIONS)](x, mode)
        return (_WEIGHTLESS.get(OPERATIONS[index]) or getattr(self, OPERATIONS[index]))(x, mode)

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
            for index, layer in enumerate(layers):
                layer.norm.track(moments[:, index], x, mode, None if runs is None else runs[index])
        return out


def on_some_channels(changed: jax.Array, x: jax.Array) -> jax.Array:
    """PC-DARTS: `changed` takes the place of the first channels of `x`, then all are shuffled so
    that the next edge takes others."""
    groups = [changed, *jnp.split(x, x.shape[-1] // changed.shape[-1], axis=-1)[1:]]
    return jnp.stack(groups, axis=-1).reshape(x.shape)
