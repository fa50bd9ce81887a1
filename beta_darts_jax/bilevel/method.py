"""A config's method: the slots of the step, and its numbers in each epoch."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from beta_darts_jax.bilevel import hypergradients, perturbations, regularizers, relaxations
from beta_darts_jax.bilevel.optimizers import alpha_optimizer, weight_optimizer
from beta_darts_jax.bilevel.step import Search, bilevel_search
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.spaces.supernet import Supernet

_REGULARIZERS = {
    "beta-decay": regularizers.beta_decay,
    "beta-global": regularizers.beta_global,
    "beta-zero": regularizers.beta_zero,
}
_RELAXATIONS = {
    "softmax": None,
    "gumbel": relaxations.gumbel_softmax,
    "hard-gumbel": relaxations.hard_gumbel_softmax,
}
_PERTURBATIONS = {
    "none": None,
    "random": perturbations.random_perturbation,
    "adversarial": perturbations.adversarial_perturbation,
}
_HYPERGRADIENTS = {
    "first-order": hypergradients.first_order,
    "second-order": hypergradients.second_order,
}


class Numbers(NamedTuple):
    """One run's settings that change no shape. They are traced, so runs share a compilation."""

    seed: Any
    stop: Any
    """The criterion; 0 for never."""
    lambda_start: Any
    lambda_end: Any
    flood_level: Any
    weight_lr: Any
    weight_lr_min: Any
    momentum: Any
    weight_decay: Any
    clip_norm: Any
    clip_mixture: Any
    alpha_lr: Any
    alpha_momentum: Any
    alpha_decay: Any
    decouple_alpha_decay: Any
    temperature_start: Any
    temperature_end: Any
    epsilon_start: Any
    epsilon_end: Any
    auxiliary_skip: Any
    shuffle_labels: Any
    diagnose_every: Any

    @classmethod
    def of(cls, config: SearchConfig, seed: int) -> Numbers:
        """Those of one run of a resolved config."""
        low, high = config.lambda_min, config.lambda_max
        ends = {"rising": (low, high), "constant": (high, high), "falling": (high, low)}
        values = [*ends[str(config.lambda_schedule)], *(vars(config)[n] for n in cls._fields[4:])]
        floats = (np.asarray(value or 0, float) for value in values)
        return cls(np.uint32(seed), np.int32(0 if config.stop == "never" else config.stop), *floats)


class Schedule(NamedTuple):
    """The numbers that change from epoch to epoch."""

    weight_lr: jax.Array
    strength: jax.Array
    temperature: jax.Array
    epsilon: jax.Array
    auxiliary_skip: jax.Array


@dataclasses.dataclass(frozen=True)
class Method:
    """The choices that change the compiled step."""

    supernet: Supernet
    epochs: int
    frozen_epochs: int
    schedule_lead: int
    schedules_each_step: bool
    regularizer: Any
    weight_loss: Any
    relaxation: Any
    perturbation: Any
    hypergradient: Any
    first_update: Any
    regularized: Any
    nesterov: Any
    label_smoothing: Any
    alpha_every: Any

    @classmethod
    def of(cls, config: SearchConfig, supernet: Supernet) -> Method:
        """That of a resolved config whose functions are loaded."""
        epochs = config.epochs or 1
        frozen = config.frozen_epochs(epochs)
        slots = (getattr(config, field.name) for field in dataclasses.fields(cls)[5:])
        space = SPACES[config.space]
        return cls(supernet, epochs, frozen, space.schedule_lead, space.schedules_each_step, *slots)

    def schedule(self, numbers: Numbers, epoch: jax.Array | int, part: Any = 0.0) -> Schedule:
        """For an epoch counted from 0, of which `part` has passed. The linear schedules stop one
        epoch short of their ends."""

        def linear(start: Any, end: Any, epochs: int = self.epochs) -> jax.Array:
            return start + (end - start) * epoch / epochs

        passed = epoch + (part if self.schedules_each_step else self.schedule_lead)
        cosine = (1 + jnp.cos(jnp.pi * passed / self.epochs)) / 2
        # GDAS alone reaches its last temperature.
        cooling = max(1, self.epochs - (self.relaxation == "hard-gumbel"))
        return Schedule(
            numbers.weight_lr_min + (numbers.weight_lr - numbers.weight_lr_min) * cosine,
            linear(numbers.lambda_start, numbers.lambda_end),
            linear(numbers.temperature_start, numbers.temperature_end, cooling),
            linear(numbers.epsilon_start, numbers.epsilon_end),
            linear(numbers.auxiliary_skip, 0),
        )

    def search(self, numbers: Numbers, now: Schedule, **replaced: Any) -> Search:
        """`init` and `step` for one epoch; `replaced` overrides slots of `bilevel_search`."""
        weights = weight_optimizer(
            now.weight_lr,
            numbers.flood_level,
            numbers.momentum,
            numbers.weight_decay,
            numbers.clip_norm,
            numbers.clip_mixture,
            self.nesterov,
        )
        alpha = alpha_optimizer(
            numbers.alpha_lr,
            numbers.alpha_decay,
            numbers.decouple_alpha_decay,
            numbers.alpha_momentum,
        )
        relax = _RELAXATIONS.get(self.relaxation, self.relaxation)
        perturb = _PERTURBATIONS.get(self.perturbation, self.perturbation)
        slots = {
            "regularizer": _REGULARIZERS.get(self.regularizer, self.regularizer),
            "relaxation": relax and relax(now.temperature),
            "perturbation": perturb and perturb(now.epsilon),
            "hypergradient": _HYPERGRADIENTS.get(self.hypergradient, self.hypergradient),
            "weight_loss": self.weight_loss,
            "auxiliary_skip": now.auxiliary_skip if self.supernet.auxiliary_skip else 0.0,
            "weights_first": self.first_update == "weights",
            "label_smoothing": self.label_smoothing,
            "regularize_inputs": self.regularized == "all",
        }
        return bilevel_search(self.supernet, weights, alpha, **slots | replaced)
