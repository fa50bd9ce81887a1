"""Early stopping by the spread of α (Ye et al., 2023, Eq. 27)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from beta_darts_jax.choices import Alpha


class StoppingState(NamedTuple):
    spread: jax.Array
    """The standard deviation of each row of α after the last epoch."""
    determined: jax.Array
    """Whether each row's spread has ever failed to grow over an epoch."""


def init_stopping(alpha: Alpha) -> StoppingState:
    spread = _spread(alpha)
    return StoppingState(spread, jnp.zeros(spread.shape, bool))


def update_stopping(state: StoppingState, alpha: Alpha) -> StoppingState:
    """Call it once after each epoch."""
    spread = _spread(alpha)
    return StoppingState(spread, state.determined | (spread <= state.spread))


def rows_needed(rows: int) -> dict[int, int]:
    """How many of `rows` must be determined for each criterion to fire."""
    return {1: 1, 2: (rows + 1) // 2, 3: rows}


def _spread(alpha: Alpha) -> jax.Array:
    return jnp.concatenate([group.std(axis=1) for group in jax.tree.leaves(alpha)])
