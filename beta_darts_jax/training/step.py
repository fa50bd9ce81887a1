"""One step of training, and the scores of one batch: pure, and written for one run."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.network import Drops, Network

Batch = tuple[jax.Array, jax.Array]
"""Normalised images and their labels; −1 marks padding."""


class TrainState(NamedTuple):
    weights: optax.Params
    batch_stats: chex.ArrayTree
    optimizer: optax.OptState


class Scores(NamedTuple):
    """Sums over a batch's images, for the main head."""

    cross_entropy: jax.Array
    top1: jax.Array
    top5: jax.Array


def sgd(
    learning_rate: Any, momentum: Any, nesterov: bool, weight_decay: Any, clip_norm: Any
) -> optax.GradientTransformation:
    """Clipping, unless `clip_norm` is 0; L2 on every weight; then momentum."""
    return optax.chain(
        optax.clip_by_global_norm(jnp.where(clip_norm > 0, clip_norm, jnp.inf)),
        optax.add_decayed_weights(weight_decay),
        optax.sgd(learning_rate, momentum, nesterov),
    )


def init_training(
    network: Network,
    optimizer: optax.GradientTransformation,
    key: jax.Array,
    shape: tuple[int, ...],
) -> TrainState:
    # Only shapes matter here, and the plain form compiles no kernels.
    variables = network.clone(form="plain", remat=False).init(
        key, jnp.zeros((2, *shape)), Mode(False, jnp.ones(2))
    )
    weights = variables["params"]
    return TrainState(weights, variables["batch_stats"], optimizer.init(weights))


def train_step(
    network: Network,
    optimizer: optax.GradientTransformation,
    state: TrainState,
    batch: Batch,
    drops: Drops | None = None,
    auxiliary_weight: ArrayLike = 0.0,
    label_smoothing: ArrayLike = 0.0,
) -> tuple[TrainState, Scores, jax.Array]:
    """Also returns the batch's scores, and the gradient's norm before clipping."""
    images, labels = batch
    mode = Mode(True, (labels >= 0).astype(float))
    targets = optax.smooth_labels(jax.nn.one_hot(labels, network.classes), label_smoothing)

    def loss(weights: optax.Params) -> tuple[jax.Array, Any]:
        variables = {"params": weights, "batch_stats": state.batch_stats}
        logits, updated = network.apply(variables, images, mode, drops, mutable="batch_stats")
        losses = optax.softmax_cross_entropy(logits.main, targets)
        if logits.auxiliary is not None:
            losses += auxiliary_weight * optax.softmax_cross_entropy(logits.auxiliary, targets)
        return (losses * mode.shares).sum(), (logits.main, updated["batch_stats"])

    gradient, (logits, batch_stats) = jax.grad(loss, has_aux=True)(state.weights)
    updates, optimizer_state = optimizer.update(gradient, state.optimizer, state.weights)
    state = TrainState(optax.apply_updates(state.weights, updates), batch_stats, optimizer_state)
    return state, score(logits, labels), optax.tree.norm(gradient)


def infer(network: Network, weights: Any, batch_stats: Any, images: jax.Array) -> jax.Array:
    """Logits with the running statistics, so that each image stands alone."""
    variables = {"params": weights, "batch_stats": batch_stats}
    logits: Any = network.apply(variables, images, Mode(False, jnp.ones(len(images))))
    return logits.main


def score(logits: jax.Array, labels: jax.Array) -> Scores:
    """Of equal logits, the earlier class ranks higher."""
    own = jnp.take_along_axis(logits, labels[:, None], axis=1)
    is_earlier = jnp.arange(logits.shape[1])[None] < labels[:, None]
    rank = ((logits > own) | ((logits == own) & is_earlier)).sum(1)
    each = jax.nn.logsumexp(logits, axis=1) - own[:, 0], rank < 1, rank < 5
    return Scores(*(values.sum(where=labels >= 0) for values in each))
