"""The paper's Optax chains for w and α. Every number may be traced."""

from typing import Any

import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from beta_darts_jax.bilevel.regularizers import flooding


def weight_optimizer(
    learning_rate: Any = 0.025,
    flood_level: ArrayLike = 0.0,
    momentum: Any = 0.9,
    weight_decay: Any = 3e-4,
    clip_norm: ArrayLike = 5.0,
    clip_mixture: ArrayLike = True,
    nesterov: bool = False,
) -> optax.GradientTransformationExtraArgs:
    """Flooding; clipping, unless `clip_norm` is 0; L2 on every weight; then SGD with momentum.

    It works on one flat vector, so that XLA has no norm and update to compile for each weight.
    """
    chain = optax.chain(
        flooding(flood_level),
        _clip(jnp.where(clip_norm, clip_norm, jnp.inf), clip_mixture),
        optax.add_decayed_weights(weight_decay),
        optax.sgd(learning_rate, momentum, nesterov),
    )
    return optax.flatten(chain)


def alpha_optimizer(
    learning_rate: Any = 3e-4, decay: Any = 1e-3, decoupled: Any = False, momentum: Any = 0.5
) -> optax.GradientTransformationExtraArgs:
    """Adam with β₁ = `momentum`. `decay` is L2 before it (Eq. 4) or, if `decoupled`, weight decay
    after it (Eq. 5)."""
    return optax.chain(
        optax.add_decayed_weights(decay * (1 - decoupled)),
        optax.adamw(learning_rate, b1=momentum, weight_decay=decay * decoupled),
    )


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
