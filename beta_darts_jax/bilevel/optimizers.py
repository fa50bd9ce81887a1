"""The paper's Optax chains for w and α. Every number may be traced."""

from typing import Any

import optax
from jax.typing import ArrayLike

from beta_darts_jax.bilevel.regularizers import flooding
from beta_darts_jax.descent import clip_and_decay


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
        *clip_and_decay(clip_norm, weight_decay, clip_mixture=clip_mixture),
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
