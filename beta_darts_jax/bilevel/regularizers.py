"""The paper's regularisers. Each works alone, in any training loop."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike


def beta_decay(alpha: chex.ArrayTree) -> jax.Array:
    """Beta-Decay (Ye et al., 2023, Eq. 10): the mean over all rows of logsumexp(α).

    Add λ times this to the validation loss.

    Args:
        alpha: An array of shape [rows, options], or any pytree of them.
    """
    rows = [jax.nn.logsumexp(group, axis=-1).ravel() for group in jax.tree.leaves(alpha)]
    return jnp.concatenate(rows).mean()


def beta_global(alpha: chex.ArrayTree) -> jax.Array:
    """Beta-Global (Eq. 28): one logsumexp over all entries of α."""
    return jax.nn.logsumexp(ravel_pytree(alpha)[0])


def beta_zero(alpha: chex.ArrayTree) -> jax.Array:
    """Beta-Zero (Eq. 29): the mean over all entries of smoothmax(0, α) = log(1 + exp α)."""
    return jax.nn.softplus(ravel_pytree(alpha)[0]).mean()


def flooding(level: ArrayLike) -> optax.GradientTransformationExtraArgs:
    """Flooding (Ishida et al., 2020): turns the gradient of a loss L into that of |L − b| + b.

    Put it first in the chain, so that weight decay is never reversed, and pass the batch's mean
    loss as `update(..., value=loss)`. Under gradient accumulation that is the mean over all the
    accumulated batches.

    Args:
        level: The flood level b; 0 is plain training.
    """

    def update(
        updates: optax.Updates, state: optax.OptState, params: Any = None, *, value: Any, **_: Any
    ) -> tuple[optax.Updates, optax.OptState]:
        return optax.tree.scale(jnp.sign(value - level), updates), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)
