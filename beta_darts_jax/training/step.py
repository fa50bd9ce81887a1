"""One step of training, and the scores of one batch: pure, and written for one run."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from beta_darts_jax.layers.accumulation import accumulate
from beta_darts_jax.layers.backend import splittable
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.splitting import map_images
from beta_darts_jax.spaces.network import Drops, Network

Batch = tuple[jax.Array, jax.Array]
"""Normalised images and their labels; −1 marks padding."""


class TrainState(NamedTuple):
    weights: optax.Params
    batch_stats: chex.ArrayTree
    optimizer: optax.OptState

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.weights, "batch_stats": self.batch_stats}


class Scores(NamedTuple):
    """Sums over a batch's images, for the main head."""

    cross_entropy: jax.Array
    top1: jax.Array
    top5: jax.Array

    @classmethod
    def zeros(cls) -> Scores:
        return cls(jnp.zeros(()), jnp.zeros((), int), jnp.zeros((), int))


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
    return TrainState(weights, variables.get("batch_stats", {}), optimizer.init(weights))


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

    network = network.clone(form=splittable(network.form))

    def loss(weights: optax.Params, batch_stats: Any, part: Batch, drops: Drops | None) -> Any:
        images, labels = part
        # Padding copies a real image. Any other could overflow under the statistics of a few.
        images = jnp.where(labels[:, None, None, None] < 0, images[:1], images)
        mode = Mode(True, (labels >= 0).astype(float))
        targets = optax.smooth_labels(jax.nn.one_hot(labels, network.classes), label_smoothing)
        variables = {"params": weights, "batch_stats": batch_stats}
        logits, updated = network.apply(variables, images, mode, drops, mutable="batch_stats")
        losses = optax.softmax_cross_entropy(logits.main, targets)
        if logits.auxiliary is not None:
            losses += auxiliary_weight * optax.softmax_cross_entropy(logits.auxiliary, targets)
        return (losses * mode.shares).sum(), (updated["batch_stats"], score(logits.main, labels))

    def take_part(carry: Any, part: Batch) -> tuple[Any, optax.Updates]:
        (number, batch_stats, totals), own = carry, drops
        if drops and network.micro_batch_size:
            own = drops._replace(key=jax.random.fold_in(drops.key, number))
        gradient, (batch_stats, scores) = jax.grad(loss, has_aux=True)(
            state.weights, batch_stats, part, own
        )
        return (number + 1, batch_stats, optax.tree.add(totals, scores)), gradient

    start = jnp.zeros((), int), state.batch_stats, Scores.zeros()
    (_, batch_stats, scores), gradient = accumulate(
        take_part, start, batch, network.micro_batch_size
    )
    updates, optimizer_state = optimizer.update(gradient, state.optimizer, state.weights)
    state = TrainState(optax.apply_updates(state.weights, updates), batch_stats, optimizer_state)
    return state, scores, optax.tree.norm(gradient)


def infer(network: Network, variables: Any, images: jax.Array) -> jax.Array:
    """Logits with the running statistics, so that each image stands alone."""
    network = network.clone(form=splittable(network.form))

    def run(images: jax.Array) -> jax.Array:
        logits: Any = network.apply(variables, images, Mode(False, jnp.ones(len(images))))
        return logits.main

    return map_images(run, images)


def score(logits: jax.Array, labels: jax.Array) -> Scores:
    """Of equal logits, the earlier class ranks higher."""
    own = jnp.take_along_axis(logits, labels[:, None], axis=1)
    is_earlier = jnp.arange(logits.shape[1])[None] < labels[:, None]
    rank = ((logits > own) | ((logits == own) & is_earlier)).sum(1)
    each = jax.nn.logsumexp(logits, axis=1) - own[:, 0], rank < 1, rank < 5
    return Scores(*(values.sum(where=labels >= 0) for values in each))
