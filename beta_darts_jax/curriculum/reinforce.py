"""How the controller learns from any reward: REINFORCE, with a baseline and an entropy bonus."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from beta_darts_jax.curriculum.controller import Controller, Parameters
from beta_darts_jax.descent import clip_and_decay

_CLIP_NORM = 5.0


class Policy(NamedTuple):
    parameters: Parameters
    optimizer: optax.OptState
    baseline: jax.Array
    """The moving average of the rewards; NaN before the first."""


class Reinforce(NamedTuple):
    """The defaults are the paper's. Every number may be traced."""

    controller: Controller
    learning_rate: Any = 3e-4
    momentum: Any = 0.9
    decay: Any = 5e-4
    entropy_weight: Any = 0.005
    baseline_decay: Any = 0.99

    def init(self, key: jax.Array) -> Policy:
        parameters = self.controller.init(key)
        return Policy(parameters, self._optimizer.init(parameters), jnp.array(jnp.nan, float))

    def loss(
        self, parameters: Parameters, tokens: jax.Array, allowed: jax.Array, advantage: ArrayLike
    ) -> tuple[jax.Array, jax.Array]:
        """−advantage × log p − entropy_weight × H, and H."""
        log_p, entropy = self.controller.assess(parameters, tokens, allowed)
        return -log_p * advantage - self.entropy_weight * entropy, entropy

    def update(
        self, policy: Policy, tokens: jax.Array, allowed: jax.Array, reward: ArrayLike
    ) -> tuple[Policy, jax.Array]:
        """The policy after `tokens` earned `reward`, and their entropy."""
        before = jnp.where(jnp.isnan(policy.baseline), reward, policy.baseline)
        baseline = before + (1 - self.baseline_decay) * (reward - before)
        gradient, entropy = jax.grad(self.loss, has_aux=True)(
            policy.parameters, tokens, allowed, reward - baseline
        )
        updates, optimizer = self._optimizer.update(gradient, policy.optimizer, policy.parameters)
        learned = optax.apply_updates(policy.parameters, updates), optimizer
        # With nothing to choose, Adam would follow the decay alone and erase the LSTM for good.
        has_choice = (allowed.sum(1) > 1).any()
        parameters, optimizer = optax.tree.where(has_choice, learned, policy[:2])
        return Policy(parameters, optimizer, baseline), entropy

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        return optax.chain(
            *clip_and_decay(_CLIP_NORM, self.decay),
            optax.adam(self.learning_rate, b1=self.momentum),
        )
