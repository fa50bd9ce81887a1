"""From α to the selection that the supernet runs."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from beta_darts_jax.choices import Alpha, Mixture, Path, Selection

Relaxation = Callable[[jax.Array, Alpha], Selection]
"""`relax(key, alpha)`, called with a new key for each of a step's two updates."""


def gumbel_softmax(temperature: ArrayLike) -> Relaxation:
    """SNAS (Xie et al., 2019): softmax((α + G) / τ) with standard Gumbel noise G."""

    def relax(key: jax.Array, alpha: Alpha) -> Mixture:
        noisy = optax.tree.add(alpha, optax.tree.random_like(key, alpha, jax.random.gumbel))
        return Mixture(jax.tree.map(lambda rows: jax.nn.softmax(rows / temperature), noisy))

    return relax


def hard_gumbel_softmax(temperature: ArrayLike) -> Relaxation:
    """GDAS (Dong and Yang, 2019): the one-hot of `gumbel_softmax`, with that one's gradient."""

    def harden(soft: jax.Array) -> jax.Array:
        hard = jnp.eye(soft.shape[1], dtype=soft.dtype)[soft.argmax(1)]
        return hard + (soft - jax.lax.stop_gradient(soft))

    def relax(key: jax.Array, alpha: Alpha) -> Path:
        return Path(jax.tree.map(harden, gumbel_softmax(temperature)(key, alpha).weights))

    return relax
