"""A whole search as the driver runs it: sampling, schedules and stopping around the step."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from beta_darts_jax.bilevel.optimizers import alpha_optimizer, weight_optimizer
from beta_darts_jax.bilevel.step import Search, SearchState, StepInfo, bilevel_search
from beta_darts_jax.bilevel.stopping import (
    StoppingState,
    init_stopping,
    rows_needed,
    update_stopping,
)
from beta_darts_jax.choices import Alpha
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.data.batches import augment, draw_distinct, draw_subsets
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.splits import ProxySplit
from beta_darts_jax.records.results import Epoch, Firing, RunResult, Status
from beta_darts_jax.spaces import Supernet

_BLOWN_UP = 20  # An epoch whose loss is this many times that of guessing has diverged.

Data = tuple[jax.Array, jax.Array]
"""All the training images, as uint8, and their labels."""


class Numbers(NamedTuple):
    """One run's settings that change no shape. They are traced, so runs share a compilation."""

    seed: Any
    rows_to_stop: Any
    lambda_max: Any
    flood_level: Any
    weight_lr: Any
    weight_lr_min: Any
    momentum: Any
    weight_decay: Any
    clip_norm: Any
    clip_mixture: Any
    alpha_lr: Any
    alpha_decay: Any


class ProgramState(NamedTuple):
    search: SearchState
    stopping: StoppingState
    weight_order: jax.Array
    """The images that train w, in this epoch's order."""
    alpha_pool: jax.Array
    metrics: dict[str, jax.Array]
    """The numbers of `Epoch`, with an entry for every epoch."""
    alphas: Alpha
    """α after every epoch."""


@dataclasses.dataclass(frozen=True)
class SearchProgram:
    """Everything about a search that decides shapes."""

    supernet: Supernet
    split: ProxySplit
    split_in_order: bool
    preprocessing: Preprocessing
    batch_size: int
    epochs: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.split.weight_images / self.batch_size)

    @property
    def total_steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    @property
    def _rows(self) -> int:
        return sum(len(group.rows) for group in self.supernet.choices)

    def numbers(self, config: SearchConfig, seed: int) -> Numbers:
        """The traced settings of one run of a resolved config."""
        rows = self._rows + 1 if config.stop == "never" else rows_needed(self._rows)[config.stop]
        others = (np.asarray(getattr(config, name)) for name in Numbers._fields[2:])
        return Numbers(np.uint32(seed), np.int32(rows), *others)

    def init(self, numbers: Numbers, data: Data) -> ProgramState:
        images, _ = data
        search = self._search(numbers, numbers.weight_lr).init(
            _key(numbers, "init"), jnp.zeros((self.batch_size, *images.shape[1:]))
        )
        subsets = draw_subsets(_key(numbers, "split"), len(images), self.split, self.split_in_order)
        names = (*StepInfo._fields, "weight_lr", "strength", "determined")
        metrics = {name: jnp.zeros(self.epochs) for name in names}
        alphas = jax.tree.map(lambda group: jnp.zeros((self.epochs, *group.shape)), search.alpha)
        return ProgramState(search, init_stopping(search.alpha), *subsets, metrics, alphas)

    def step(
        self, state: ProgramState, index: jax.Array, numbers: Numbers, data: Data
    ) -> tuple[ProgramState, jax.Array]:
        """Takes step number `index`; returns the new state and the run's `Status`."""
        epoch, position = jnp.divmod(index, self.steps_per_epoch)
        ends_epoch = position == self.steps_per_epoch - 1
        # The authors' scheduler moves on before each epoch, hence `epoch + 1`.
        cosine = (1 + jnp.cos(jnp.pi * (epoch + 1) / self.epochs)) / 2
        weight_lr = numbers.weight_lr_min + (numbers.weight_lr - numbers.weight_lr_min) * cosine
        strength = numbers.lambda_max * epoch / self.epochs

        order = jax.lax.cond(
            position == 0,
            lambda order: jax.random.permutation(_key(numbers, "shuffle", epoch), order),
            lambda order: order,
            state.weight_order,
        )
        draw_key, valid_key, train_key = jax.random.split(_key(numbers, "step", index), 3)
        alpha_batch = min(self.batch_size, self.split.alpha_images)
        valid = self._batch(valid_key, data, draw_distinct(draw_key, state.alpha_pool, alpha_batch))
        # The last batch is filled up with padding, so that every step has one shape.
        weight_batch = min(self.batch_size, len(order))
        slots = position * weight_batch + jnp.arange(weight_batch)
        images, labels = self._batch(train_key, data, order.take(slots, mode="wrap"))
        present = slots < len(order)
        train = images, jnp.where(present, labels, -1)
        search, info = self._search(numbers, weight_lr).step(state.search, train, valid, strength)

        updated = update_stopping(state.stopping, search.alpha)
        stopping = optax.tree.where(ends_epoch, updated, state.stopping)
        determined = stopping.determined.sum()

        metrics = dict(state.metrics)
        for name, value in info._asdict().items():
            share = 1 / self.steps_per_epoch if "valid" in name else present.sum() / len(order)
            metrics[name] = metrics[name].at[epoch].add(share * value)
        for name, value in dict(
            weight_lr=weight_lr, strength=strength, determined=determined
        ).items():
            metrics[name] = metrics[name].at[epoch].set(value)
        alphas = jax.tree.map(lambda log, now: log.at[epoch].set(now), state.alphas, search.alpha)

        watched = jax.tree.leaves((info, search.alpha, search.batch_stats))
        finite = jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in watched])).all()
        ceiling = _BLOWN_UP * math.log(self.supernet.classes)
        blown_up = ends_epoch & (metrics["train_loss"][epoch] > ceiling)
        status = jnp.select(
            [~finite | blown_up, index == self.total_steps - 1, determined >= numbers.rows_to_stop],
            [Status.DIVERGED, Status.FINISHED, Status.STOPPED],
            Status.RUNNING,
        )
        return ProgramState(search, stopping, order, state.alpha_pool, metrics, alphas), status

    def summarize(self, state: ProgramState, steps: int, status: Status, seed: int) -> RunResult:
        """The history and outcome held in a state on the host."""
        sound_steps = steps - (status == Status.DIVERGED)
        history = []
        for epoch in range(sound_steps // self.steps_per_epoch):
            alpha = {name: log[epoch].tolist() for name, log in state.alphas.items()}
            metrics: dict[str, Any] = {
                name: log[epoch].item() for name, log in state.metrics.items()
            }
            metrics["determined"] = int(metrics["determined"])
            genotype = self.supernet.derive(alpha)
            history.append(Epoch(epoch=epoch + 1, genotype=genotype, alpha=alpha, **metrics))
        trusted = [] if status == Status.DIVERGED else history
        criteria = {
            criterion: next(
                (Firing(e.epoch, e.genotype) for e in trusted if e.determined >= needed), None
            )
            for criterion, needed in rows_needed(self._rows).items()
        }
        return RunResult(seed, status, criteria, tuple(history))

    def _search(self, numbers: Numbers, weight_lr: jax.Array) -> Search:
        weights = weight_optimizer(
            weight_lr,
            numbers.flood_level,
            numbers.momentum,
            numbers.weight_decay,
            numbers.clip_norm,
            numbers.clip_mixture,
        )
        alpha = alpha_optimizer(numbers.alpha_lr, numbers.alpha_decay)
        return bilevel_search(self.supernet, weights, alpha)

    def _batch(self, key: jax.Array, data: Data, indices: jax.Array) -> Data:
        images, labels = data
        return augment(key, images[indices], self.preprocessing), labels[indices]


def _key(numbers: Numbers, purpose: str, count: jax.Array | int = 0) -> jax.Array:
    """Keys depend on the seed and the step alone, so neighbours and interruptions do not matter."""
    stream = ("init", "split", "shuffle", "step").index(purpose)
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(numbers.seed), stream), count)
