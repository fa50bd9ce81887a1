"""A whole training as the driver runs it: every epoch, and then one pass that scores."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict

from beta_darts_jax.config.train import Optimizer, Schedule, TrainConfig
from beta_darts_jax.data.batches import crop_and_flip, key_for, normalize, reshuffled, slice_batch
from beta_darts_jax.data.distortions import cut_out, jitter_colors
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.descent import clip_and_decay
from beta_darts_jax.records.predictions import MOST_LOGITS, Predictions
from beta_darts_jax.records.results import Status, has_blown_up
from beta_darts_jax.records.trainings import TrainedRun, TrainingEpoch
from beta_darts_jax.spaces.network import Drops, Network
from beta_darts_jax.training.optimizers import averaged, descent, outside_norms
from beta_darts_jax.training.schedules import rate_share
from beta_darts_jax.training.step import (
    Batch,
    Scores,
    TrainState,
    infer,
    init_training,
    score,
    train_step,
)


class Numbers(NamedTuple):
    """One run's settings that change no shape. They are traced, so runs share a compilation."""

    seed: Any
    learning_rate: Any
    warmup_epochs: Any
    momentum: Any
    weight_decay: Any
    clip_norm: Any
    label_smoothing: Any
    auxiliary_weight: Any
    drop_path: Any
    dropout: Any = 0.0
    weight_averaging: Any = 0.0
    learning_rate_min: Any = 0.0
    skip_short_batch: Any = 0.0

    @classmethod
    def of(cls, config: TrainConfig, seed: int) -> Numbers:
        values = (np.asarray(getattr(config, name), float) for name in cls._fields[1:])
        return cls(np.uint32(seed), *values)


class Answers(NamedTuple):
    """The arrays of `Predictions`, with a row for every scored image."""

    labels: jax.Array
    predicted: jax.Array
    logits: jax.Array | None

    @classmethod
    def zeros(cls, count: int, classes: int) -> Answers:
        logits = jnp.zeros((count, classes)) if count * classes <= MOST_LOGITS else None
        return cls(jnp.zeros(count, int), jnp.zeros(count, int), logits)

    def with_batch(self, first: jax.Array, labels: jax.Array, logits: jax.Array) -> Answers:
        """Padding lies past the last row, and is dropped."""
        rows = first + jnp.arange(len(labels))
        new = Answers(labels, logits.argmax(1), None if self.logits is None else logits)
        return jax.tree.map(lambda x, y: x.at[rows].set(y.astype(x.dtype), mode="drop"), self, new)


class ProgramState(NamedTuple):
    training: TrainState
    order: jax.Array
    """Of this epoch's images, if they are in memory."""
    metrics: dict[str, jax.Array]
    """The numbers of `TrainingEpoch`, with an entry for every epoch."""
    scores: Scores
    """Sums over the scored images so far."""
    answers: Answers
    average: dict[str, Any] | None
    """Of the weights and running statistics, if one is kept."""

    @property
    def variables(self) -> dict[str, Any]:
        """Those to score and to save."""
        return self.average or self.training.variables


@dataclasses.dataclass(frozen=True)
class TrainingProgram:
    """Everything about a training that decides shapes.

    Its data is both sets' images and labels or, if `is_streamed`, only the step's batch.
    """

    network: Network
    counts: tuple[int, int]
    """Of the training images and the scored ones."""
    image_shape: tuple[int, ...]
    preprocessing: Preprocessing
    is_streamed: bool
    epochs: int
    batch_size: int
    schedule: Schedule
    nesterov: bool
    drops_paths: bool
    cutout: int
    color_jitter: float
    optimizer: Optimizer = "sgd"
    decay_norms: bool = True
    drops_features: bool = False
    averages: bool = False
    stratify_batches: bool = False

    @property
    def total_steps(self) -> int:
        return self._training_steps + math.ceil(self.counts[1] / self.batch_size)

    def rematerialized(self) -> TrainingProgram:
        return dataclasses.replace(self, network=self.network.clone(remat=True))

    def init(self, numbers: Numbers, data: Any) -> ProgramState:
        optimizer, key = self._optimizer(numbers, 0.0), key_for(numbers.seed, "init")
        names = (field.name for field in dataclasses.fields(TrainingEpoch)[1:])
        training = init_training(self.network, optimizer, key, self.image_shape)
        return ProgramState(
            training,
            jnp.arange(1 if self.is_streamed else self.counts[0]),
            {name: jnp.zeros(self.epochs) for name in names},
            Scores.zeros(),
            Answers.zeros(self.counts[1], self.network.classes),
            training.variables if self.averages else None,
        )

    def step(
        self, state: ProgramState, index: jax.Array, numbers: Numbers, data: Any
    ) -> tuple[ProgramState, jax.Array]:
        """Takes step number `index`; returns the new state and the run's `Status`."""
        state, is_sound = jax.lax.cond(
            index < self._training_steps,
            lambda: self._train(state, index, numbers, data),
            lambda: self._score(state, index - self._training_steps, data),
        )
        is_last = index == self.total_steps - 1
        ends = [Status.DIVERGED, Status.FINISHED]
        return state, jnp.select([~is_sound, is_last], ends, Status.RUNNING)

    def summarize(self, state: ProgramState, steps: int, status: Status, seed: int) -> TrainedRun:
        """The history and outcome held in a state on the host."""
        epochs = min(self.epochs, (steps - (status == Status.DIVERGED)) // self._steps_per_epoch)
        history = tuple(
            TrainingEpoch(epoch + 1, **{k: log[epoch].item() for k, log in state.metrics.items()})
            for epoch in range(epochs)
        )
        if status != Status.FINISHED:
            return TrainedRun(seed, status, history)
        loss, top1, top5 = (total.item() / self.counts[1] for total in state.scores)
        variables = flatten_dict(state.variables, sep="/")
        top5_percent = 100 * top5 if self.network.classes > 5 else None
        found = Predictions(self.network.classes, *jax.device_get(state.answers))
        metrics = 100 * top1, top5_percent, loss, found.balanced_accuracy(), found.auroc()
        return TrainedRun(seed, status, history, *metrics, found, variables)

    @property
    def _steps_per_epoch(self) -> int:
        return math.ceil(self.counts[0] / self.batch_size)

    @property
    def _training_steps(self) -> int:
        return self.epochs * self._steps_per_epoch

    def _optimizer(self, numbers: Numbers, rate: Any) -> optax.GradientTransformation:
        mask = None if self.decay_norms else outside_norms
        return optax.chain(
            *clip_and_decay(numbers.clip_norm, numbers.weight_decay, mask=mask),
            descent(self.optimizer, rate, numbers.momentum, self.nesterov),
        )

    def _train(
        self, state: ProgramState, index: jax.Array, numbers: Numbers, data: Any
    ) -> tuple[ProgramState, jax.Array]:
        (epoch, position), order = jnp.divmod(index, self._steps_per_epoch), state.order
        if not self.is_streamed:
            balanced = data[0][1] if self.stratify_batches else None
            order = reshuffled(order, numbers.seed, epoch, position, labels=balanced)
            data = slice_batch(order, position, self.batch_size, *data[0])
        batch = self._augment(key_for(numbers.seed, "step", index), data)

        within = position / self._steps_per_epoch
        share = rate_share(self.schedule, epoch, self.epochs, numbers.warmup_epochs, within)
        rate = numbers.learning_rate * share + numbers.learning_rate_min * (1 - share)
        key = key_for(numbers.seed, "noise", index)
        paths = numbers.drop_path if self.drops_paths else None
        features = numbers.dropout if self.drops_features else None
        training, scores, norm = train_step(
            *(self.network, self._optimizer(numbers, rate), state.training, batch),
            Drops(key, paths, features, epoch / self.epochs),
            numbers.auxiliary_weight,
            numbers.label_smoothing,
        )
        if 0 < self.counts[0] % self.batch_size < min(self.counts[0], self.batch_size / 2):
            skips = (numbers.skip_short_batch > 0) & (position == self._steps_per_epoch - 1)
            training = optax.tree.where(skips, state.training, training)
        average = state.average and averaged(
            state.average, training.variables, numbers.weight_averaging, index
        )

        gains = {
            "train_loss": scores.cross_entropy / self.counts[0],
            "train_accuracy": scores.top1 / self.counts[0],
            "gradient_norm": norm / self._steps_per_epoch,
        }
        metrics = {name: state.metrics[name].at[epoch].add(gain) for name, gain in gains.items()}
        metrics["learning_rate"] = state.metrics["learning_rate"].at[epoch].set(rate)
        blown_up = has_blown_up(metrics["train_loss"][epoch], self.network.classes)
        is_sound = jnp.isfinite(scores.cross_entropy + norm) & ~blown_up
        state = state._replace(training=training, order=order, metrics=metrics, average=average)
        return state, is_sound

    def _augment(self, key: jax.Array, batch: Batch) -> Batch:
        crop_key, color_key, cutout_key = jax.random.split(key, 3)
        images = crop_and_flip(crop_key, batch[0], self.preprocessing)
        if self.color_jitter:
            images = 255 * jitter_colors(color_key, images / 255, self.color_jitter)
        images = normalize(images, self.preprocessing)
        if self.cutout:
            images = cut_out(cutout_key, images, self.cutout)
        return images, batch[1]

    def _score(
        self, state: ProgramState, position: jax.Array, data: Any
    ) -> tuple[ProgramState, jax.Array]:
        if not self.is_streamed:
            data = slice_batch(jnp.arange(self.counts[1]), position, self.batch_size, *data[1])
        images, labels = data
        logits = infer(self.network, state.variables, normalize(images, self.preprocessing))
        scores = optax.tree.add(state.scores, score(logits, labels))
        answers = state.answers.with_batch(position * self.batch_size, labels, logits)
        return state._replace(scores=scores, answers=answers), jnp.isfinite(scores.cross_entropy)
