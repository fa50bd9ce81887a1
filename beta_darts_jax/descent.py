"""What every optimiser here does to a gradient before its own update."""

from typing import Any

import jax.numpy as jnp
import optax
from jax.typing import ArrayLike


def clip_and_decay(
    clip_norm: ArrayLike, weight_decay: Any, *, mask: Any = None, clip_mixture: ArrayLike = False
) -> tuple[optax.GradientTransformation, ...]:
    """Links for a chain: clipping, unless `clip_norm` is 0, and then L2 on the weights in `mask`.

    Every number may be traced.
    """
    limit = jnp.where(clip_norm, clip_norm, jnp.inf)
    return _clip(limit, clip_mixture), optax.add_decayed_weights(weight_decay, mask)


def _clip(max_norm: ArrayLike, with_mixture: ArrayLike) -> optax.GradientTransformationExtraArgs:
    """PyTorch's clip, whose norm may also cover the gradient of the mixing weights.

    The look-ahead of second-order DARTS is not clipped.
    """

    def update(
        updates: optax.Updates,
        state: optax.OptState,
        params: Any = None,
        *,
        mixture_gradient: Any = (),
        look_ahead: bool = False,
        **_: Any,
    ) -> tuple[optax.Updates, optax.OptState]:
        if look_ahead:
            return updates, state
        extra = jnp.where(with_mixture, optax.tree.norm(mixture_gradient, squared=True), 0)
        norm = jnp.sqrt(optax.tree.norm(updates, squared=True) + extra)
        return optax.tree.scale(jnp.minimum(1, max_norm / (norm + 1e-6)), updates), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)
