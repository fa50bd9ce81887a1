"""The bi-level step (Ye et al., 2023, Algorithm 2): pure, and written for one run."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from beta_darts_jax.bilevel.regularizers import beta_decay
from beta_darts_jax.choices import Alpha, Mixture, init_alpha, softmax_mixture
from beta_darts_jax.layers.backend import with_run_batching
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.supernet import Supernet

Batch = tuple[ArrayLike, ArrayLike]
"""Normalised images [batch, height, width, channels] and integer labels [batch].

The label −1 marks padding, which counts in neither the loss nor the batch statistics.
"""


class SearchState(NamedTuple):
    weights: optax.Params
    alpha: Alpha
    batch_stats: chex.ArrayTree
    weight_opt: optax.OptState
    alpha_opt: optax.OptState


class StepInfo(NamedTuple):
    """Cross-entropies (without flooding or regulariser) and top-1 shares of the two batches."""

    train_loss: jax.Array
    train_accuracy: jax.Array
    valid_loss: jax.Array
    valid_accuracy: jax.Array
    gradient_norm: jax.Array
    """Over w and the mixing weights, before clipping."""


class Search(NamedTuple):
    init: Callable[[jax.Array, ArrayLike], SearchState]
    """`init(key, images)`; only the shape of `images` matters."""
    step: Callable[..., tuple[SearchState, StepInfo]]
    """`step(state, train, valid, strength=0.0)`, where `strength` is the regulariser's λ."""


def bilevel_search(
    supernet: Supernet,
    weight_optimizer: optax.GradientTransformation,
    alpha_optimizer: optax.GradientTransformation,
    regularizer: Callable[[Alpha], jax.Array] = beta_decay,
) -> Search:
    """Returns `init` and `step`. A step updates α on `valid`, then w on `train` with the new α.

    Both optimisers are offered `value`, their batch's cross-entropy. That of w is also offered
    `mixture_gradient`, the gradient with respect to softmax(α).
    """
    weight_chain = optax.with_extra_args_support(weight_optimizer)
    alpha_chain = optax.with_extra_args_support(alpha_optimizer)

    def init(key: jax.Array, images: ArrayLike) -> SearchState:
        weights, alpha, batch_stats = _init_variables(supernet, key, images)
        optimizer_states = weight_chain.init(weights), alpha_chain.init(alpha)
        return SearchState(weights, alpha, batch_stats, *optimizer_states)

    def step(
        state: SearchState, train: Batch, valid: Batch, strength: ArrayLike = 0.0
    ) -> tuple[SearchState, StepInfo]:
        weights, alpha, batch_stats, weight_opt, alpha_opt = state

        mixture, to_alpha = jax.vjp(softmax_mixture, alpha)
        (valid_loss, (valid_accuracy, batch_stats)), mixture_gradient = _gradient(supernet, 1)(
            weights, mixture, batch_stats, valid
        )
        (gradient,) = to_alpha(mixture_gradient)
        gradient = optax.tree.add_scale(gradient, strength, jax.grad(regularizer)(alpha))
        updates, alpha_opt = alpha_chain.update(gradient, alpha_opt, alpha, value=valid_loss)
        alpha = optax.apply_updates(alpha, updates)

        (train_loss, (train_accuracy, batch_stats)), gradients = _gradient(supernet, (0, 1))(
            weights, softmax_mixture(alpha), batch_stats, train
        )
        updates, weight_opt = weight_chain.update(
            gradients[0], weight_opt, weights, value=train_loss, mixture_gradient=gradients[1]
        )
        weights = optax.apply_updates(weights, updates)

        norm = optax.tree.norm(gradients)
        info = StepInfo(train_loss, train_accuracy, valid_loss, valid_accuracy, norm)
        return SearchState(weights, alpha, batch_stats, weight_opt, alpha_opt), info

    return Search(init, step)


@functools.partial(jax.jit, static_argnums=0)
def _init_variables(supernet: Supernet, key: jax.Array, images: jax.Array) -> tuple[Any, ...]:
    weight_key, alpha_key = jax.random.split(key)
    alpha = init_alpha(alpha_key, supernet.choices)
    variables = supernet.init(
        weight_key, images, softmax_mixture(alpha), Mode(False, jnp.ones(len(images)))
    )
    return variables["params"], alpha, variables["batch_stats"]


@functools.lru_cache(maxsize=16)
def _gradient(supernet: Supernet, argnums: int | tuple[int, ...]) -> Callable[..., Any]:
    """The supernet's loss and its gradient, kept so that steps share one trace of them."""

    def loss(weights: Any, mixture: Mixture, batch_stats: Any, batch: Batch) -> tuple[Any, Any]:
        images, labels = map(jnp.asarray, batch)
        variables = {"params": weights, "batch_stats": batch_stats}
        mode = Mode(True, (labels >= 0).astype(float))
        logits, updated = supernet.apply(variables, images, mixture, mode, mutable="batch_stats")
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
        accuracy = ((logits.argmax(-1) == labels) * mode.shares).sum()
        return (losses * mode.shares).sum(), (accuracy, updated["batch_stats"])

    return with_run_batching(jax.value_and_grad(loss, argnums, has_aux=True))
