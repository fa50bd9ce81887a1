"""One pass of a batch through the supernet, with the gradients that its caller needs."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from beta_darts_jax.choices import Sample, Selection
from beta_darts_jax.layers.accumulation import accumulate
from beta_darts_jax.layers.backend import splittable, with_run_batching
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.supernet import Supernet

Batch = tuple[ArrayLike, ArrayLike]
"""Normalised images [batch, height, width, channels] and integer labels [batch].

The label −1 marks padding, which counts in neither the loss nor the batch statistics.
"""
WeightLoss = Callable[[jax.Array, jax.Array, Any, Callable[[jax.Array], jax.Array]], jax.Array]
"""`loss(logits, labels, weights, mean)`, where `mean` averages over the images but not padding."""


class Pass(NamedTuple):
    objective: jax.Array
    """The user's loss, or else the cross-entropy. Label smoothing shows only in the gradients."""
    cross_entropy: jax.Array
    accuracy: jax.Array
    batch_stats: chex.ArrayTree
    selection_gradient: Any = None
    """Of the objective, with respect to the selection's weights. A `Sample` has none."""
    weight_gradient: Any = None
    class_hits: Any = None
    """What the images of each class add to `accuracy`."""


RunPass = Callable[[optax.Params, Selection | Sample, chex.ArrayTree, Batch], Pass]


def padded_mean(values: jax.Array, shares: jax.Array) -> jax.Array:
    """The mean of `values`, [batch, ...], in which each image counts by its share."""
    return (values.reshape(len(shares), -1).mean(1) * shares).sum()


def all_finite(*trees: Any) -> jax.Array:
    return jnp.isfinite(ravel_pytree(trees)[0]).all()


def supernet_pass(
    supernet: Supernet,
    gradients: Literal["none", "selection", "all"],
    loss: WeightLoss | None = None,
    *,
    label_smoothing: float = 0.0,
    training: bool = True,
    differentiable: bool = False,
) -> RunPass:
    """Returns `run(weights, selection, batch_stats, batch)`, kept so that steps share a trace."""
    run, batched = _passes(supernet, gradients, loss, label_smoothing, training)
    return run if differentiable else batched


@functools.lru_cache(maxsize=64)
def _passes(
    supernet: Supernet, gradients: str, loss: WeightLoss | None, label_smoothing: float,
    training: bool,
) -> tuple[RunPass, RunPass]:  # fmt: skip
    def run_part(weights: Any, selection: Any, batch_stats: Any, batch: Batch) -> tuple[Any, Pass]:
        images, labels = map(jnp.asarray, batch)
        mode, classes = Mode(training, (labels >= 0).astype(float)), jnp.maximum(labels, 0)
        mean = functools.partial(padded_mean, shares=mode.shares)

        def forward(rows: Any, weights: Any) -> tuple[jax.Array, tuple[Any, Pass]]:
            variables = {"params": weights, "batch_stats": batch_stats}
            chosen = selection if rows is None else selection._replace(weights=rows)
            network = supernet.clone(form=splittable(supernet.form))
            logits, updated = network.apply(variables, images, chosen, mode, mutable="batch_stats")
            entropy = mean(optax.softmax_cross_entropy_with_integer_labels(logits, classes))
            objective = loss(logits, classes, weights, mean) if loss else entropy
            smoothing = label_smoothing and label_smoothing * (
                mean(-jax.nn.log_softmax(logits)) - entropy
            )
            is_right = logits.argmax(-1) == labels
            hits = jnp.zeros(supernet.classes).at[classes].add(is_right * mode.shares)
            return objective + smoothing, (
                updated["batch_stats"],
                Pass(objective, entropy, mean(is_right), None, class_hits=hits),
            )

        rows = None if isinstance(selection, Sample) else selection.weights
        if gradients == "none":
            return forward(rows, weights)[1]
        argnums = (0, 1) if gradients == "all" else (0,)
        found, (updated, result) = jax.grad(forward, argnums, has_aux=True)(rows, weights)
        return updated, Pass(*result[:4], *found)._replace(class_hits=result.class_hits)

    def run(weights: Any, selection: Selection | Sample, batch_stats: Any, batch: Batch) -> Pass:
        part = functools.partial(run_part, weights, selection)
        batch_stats, result = accumulate(part, batch_stats, batch, supernet.micro_batch_size)
        return result._replace(batch_stats=batch_stats)

    side_by_side, in_turn = with_run_batching(run), with_run_batching(run, in_turn=True)

    def batched(weights: Any, selection: Selection | Sample, *rest: Any) -> Pass:
        # Side by side, runs that pick different operations would each compute all of them.
        function = in_turn if isinstance(selection, Sample) else side_by_side
        return function(weights, selection, *rest)

    return run, batched
