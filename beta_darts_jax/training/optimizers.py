"""The recipes' optimisers, and the average of the weights."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import path_aware_map

from beta_darts_jax.config.train import Optimizer

_RMSPROP_DECAY, _RMSPROP_EPSILON = 0.9, 1e-3


def descent(
    kind: Optimizer, learning_rate: Any, momentum: Any, nesterov: bool
) -> optax.GradientTransformation:
    """RMSProp is TensorFlow's: ε inside the root, squares that start at 1, rate before momentum."""
    if kind == "sgd":
        return optax.sgd(learning_rate, momentum, nesterov)
    return optax.rmsprop(
        *(learning_rate, _RMSPROP_DECAY, _RMSPROP_EPSILON),
        initial_scale=1.0,
        momentum=momentum,
        nesterov=nesterov,
    )


def outside_norms(weights: Any) -> Any:
    """False for the weights of modules named `norm` or `*_norm`."""
    return path_aware_map(lambda path, _: not f"_{path[-2:][0]}".endswith("_norm"), weights)


def averaged(average: Any, latest: Any, decay: Any, step: jax.Array) -> Any:
    """TensorFlow's moving average, which forgets faster at first. `step` counts from 0."""
    return optax.incremental_update(
        latest, average, 1 - jnp.minimum(decay, (1 + step) / (10 + step))
    )
