"""The weights that all sampled architectures share."""

import dataclasses
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from beta_darts_jax.choices import Sample
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.passes import Batch, Pass, WeightLoss, supernet_pass
from beta_darts_jax.spaces.supernet import SampledSupernet


class Shared(NamedTuple):
    weights: optax.Params
    batch_stats: chex.ArrayTree
    """Only to notice divergence: every pass uses the statistics of its batch."""
    optimizer: optax.OptState
    sampled: dict[str, jax.Array]
    """Which options have been trained, laid out like α."""


class Outcome(NamedTuple):
    """Of one batch."""

    loss: jax.Array
    accuracy: jax.Array
    gradient_norm: jax.Array
    class_hits: jax.Array


@dataclasses.dataclass(frozen=True)
class Sharing:
    supernet: SampledSupernet
    weight_loss: WeightLoss | None = None
    label_smoothing: float = 0.0

    def init(
        self, optimizer: optax.GradientTransformation, key: jax.Array, images: jax.Array
    ) -> Shared:
        """Only the shape of `images` matters."""
        groups, slots = self.supernet.choices, self.supernet.slots
        picks = jnp.array([(rows[0], -1) for node in slots for rows in node])
        nothing = Sample({group.name: picks for group in groups})
        variables = self.supernet.clone(form="plain").init(
            key, images, nothing, Mode(False, jnp.ones(len(images)))
        )
        weights, sampled = variables["params"], jax.tree.map(jnp.bool, nothing.counts(groups))
        return Shared(weights, variables["batch_stats"], optimizer.init(weights), sampled)

    def train(
        self, optimizer: optax.GradientTransformation, shared: Shared, sample: Sample, batch: Batch
    ) -> tuple[Shared, Outcome]:
        """One step. To `optimizer`, an operation that was never sampled is zero and stays so."""
        run = supernet_pass(
            self.supernet, "all", self.weight_loss, label_smoothing=self.label_smoothing
        )
        result = run(shared.weights, sample, shared.batch_stats, batch)
        sampled = jax.tree.map(jnp.logical_or, shared.sampled, sample.counts(self.supernet.choices))
        masks = self.supernet.belonging_to(shared.weights, sampled)

        def visible(tree: Any) -> Any:
            return jax.tree.map(lambda mask, values: jnp.where(mask, values, 0), masks, tree)

        gradient = visible(result.weight_gradient)
        updates, state = optimizer.update(gradient, shared.optimizer, visible(shared.weights))
        weights = optax.apply_updates(shared.weights, updates)
        return Shared(weights, result.batch_stats, state, sampled), _outcome(result, gradient)

    def evaluate(self, shared: Shared, sample: Sample, batch: Batch) -> Outcome:
        run = supernet_pass(self.supernet, "none")
        return _outcome(run(shared.weights, sample, shared.batch_stats, batch), jnp.zeros(()))


def _outcome(result: Pass, gradient: Any) -> Outcome:
    return Outcome(
        result.cross_entropy, result.accuracy, optax.tree.norm(gradient), result.class_hits
    )
