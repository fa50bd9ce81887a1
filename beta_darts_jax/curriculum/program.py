"""A whole CNAS search as the driver runs it. A step is one batch, for any of the three tasks."""

import bisect
import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from beta_darts_jax.choices import Sample
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.curriculum.controller import Controller
from beta_darts_jax.curriculum.log import Log
from beta_darts_jax.curriculum.reinforce import Policy, Reinforce
from beta_darts_jax.curriculum.sharing import Shared, Sharing
from beta_darts_jax.curriculum.stages import Moment, Task, Timetable, lessons_of, opening_order
from beta_darts_jax.data.batches import key_for
from beta_darts_jax.data.sampling import Data, Sampler, Subsets
from beta_darts_jax.descent import clip_and_decay
from beta_darts_jax.layers.splitting import padded_to
from beta_darts_jax.records.results import Epoch, RunResult, Status, has_blown_up
from beta_darts_jax.spaces.passes import all_finite
from beta_darts_jax.spaces.supernet import SampledSupernet


class Numbers(NamedTuple):
    """One run's settings that change no shape. They are traced, so runs share a compilation."""

    seed: Any
    weight_lr: Any
    weight_lr_min: Any
    momentum: Any
    weight_decay: Any
    clip_norm: Any
    alpha_lr: Any
    alpha_momentum: Any
    alpha_decay: Any
    entropy_weight: Any
    baseline_decay: Any
    shuffle_labels: Any

    @classmethod
    def of(cls, config: SearchConfig, seed: int) -> Numbers:
        """Those of one run of a resolved config."""
        values = (np.asarray(getattr(config, name), float) for name in cls._fields[1:])
        return cls(np.uint32(seed), *values)


class CurriculumState(NamedTuple):
    shared: Shared
    policy: Policy
    order: jax.Array
    """In which the options open."""
    subsets: Subsets
    log: Log


@dataclasses.dataclass(frozen=True)
class CurriculumProgram:
    """Everything about a search that decides shapes."""

    sharing: Sharing
    controller: Controller
    timetable: Timetable
    sampler: Sampler
    nesterov: bool

    @classmethod
    def of(
        cls, config: SearchConfig, supernet: SampledSupernet, sampler: Sampler
    ) -> CurriculumProgram:
        """That of a resolved config whose functions are loaded."""
        groups, weight_loss = supernet.choices, vars(config)["weight_loss"]
        controller = Controller(supernet.slots, len(groups[0].options), len(groups))
        lessons = lessons_of(config, controller.operations, len(supernet.slots))
        steps = sampler.steps_per_epoch, sampler.steps_per_walk
        timetable = Timetable(lessons, *steps, config.samples or 1)
        sharing = Sharing(supernet, weight_loss, config.label_smoothing or 0.0)
        return cls(sharing, controller, timetable, sampler, bool(config.nesterov))

    @property
    def supernet(self) -> SampledSupernet:
        return self.sharing.supernet

    @property
    def total_steps(self) -> int:
        return self.timetable.starts[-1]

    def rematerialized(self) -> CurriculumProgram:
        sharing = dataclasses.replace(self.sharing, supernet=self.supernet.clone(remat=True))
        return dataclasses.replace(self, sharing=sharing)

    def init(self, numbers: Numbers, data: Data) -> CurriculumState:
        (images, labels), supernet, epochs = data, self.supernet, len(self.timetable.lessons)
        weight_key, policy_key, order_key = jax.random.split(key_for(numbers.seed, "init"), 3)
        optimizer = self._weight_optimizer(numbers, numbers.weight_lr)
        shared = self.sharing.init(optimizer, weight_key, jnp.zeros((2, *images.shape[1:])))
        order = opening_order(order_key, supernet.choices[0], supernet.first_operation)
        subsets = self.sampler.init(numbers.seed, labels, numbers.shuffle_labels)
        log = Log.empty(epochs, self.controller.cells, sum(map(len, supernet.slots)))
        return CurriculumState(shared, self._learner(numbers).init(policy_key), order, subsets, log)

    def step(
        self, state: CurriculumState, index: jax.Array, numbers: Numbers, data: Data
    ) -> tuple[CurriculumState, jax.Array]:
        """Takes step number `index`; returns the new state and the run's `Status`.

        Every branch depends on `index` alone, so it stays a branch for runs side by side.
        """
        controller, sharing, now = self.controller, self.sharing, self.timetable.at(index)
        allowed = controller.allowed(now.lesson.operations, now.lesson.nodes)
        # A sample that is being scored stays for its whole pass.
        key = key_for(numbers.seed, "sample", index - now.position * (now.task == Task.SCORING))
        tokens = jax.lax.cond(
            now.lesson.is_warm_up,
            lambda: controller.sample_uniformly(key, allowed),
            lambda: controller.sample(state.policy.parameters, key, allowed),
        )
        picks = controller.picks(tokens, state.order)
        subsets, batch = self._batch(state.subsets, now, numbers.seed, data[0])

        rate, sample = self._weight_lr(numbers, now.epoch), self._sample(picks)
        optimizer = self._weight_optimizer(numbers, rate)
        shared, outcome = jax.lax.cond(
            now.task == Task.WEIGHTS,
            lambda: sharing.train(optimizer, state.shared, sample, batch),
            lambda: (state.shared, sharing.evaluate(state.shared, sample, batch)),
        )
        merit = self.sampler.merit(subsets, batch[1], outcome.accuracy, outcome.class_hits)
        policy, entropy = jax.lax.cond(
            now.task == Task.CONTROLLER,
            lambda: self._learner(numbers).update(state.policy, tokens, allowed, merit[0]),
            lambda: (state.policy, jnp.zeros(())),
        )
        shown = jax.lax.cond(
            now.ends_epoch & ~now.lesson.ends_stage,
            lambda: controller.picks(controller.likeliest(policy.parameters, allowed), state.order),
            lambda: picks,
        )
        log = state.log.after(now, self.sampler, batch[1], outcome, merit, entropy, rate, shown)

        is_sound = all_finite(outcome, entropy, shared.batch_stats)
        blown_up = has_blown_up(log.metrics["train_loss"][now.epoch], self.supernet.classes)
        status = jnp.select(
            [~is_sound | blown_up, index == self.total_steps - 1],
            [Status.DIVERGED, Status.FINISHED],
            Status.RUNNING,
        )
        return CurriculumState(shared, policy, state.order, subsets, log), status

    def summarize(self, state: CurriculumState, steps: int, status: Status, seed: int) -> RunResult:
        """The history and outcome held in a state on the host."""
        lessons, choices = self.timetable.lessons, self.supernet.choices
        completed = bisect.bisect(self.timetable.starts, steps - (status == Status.DIVERGED)) - 1
        order, history = [choices[0].options[option] for option in state.order], []
        for epoch, lesson in enumerate(lessons[:completed]):
            fields = state.log.measured(epoch, lesson)
            if lessons[0].nodes < lessons[-1].nodes:
                fields["open_nodes"] = lesson.nodes
            fields |= {"stage": lesson.stage, "open_operations": order[: lesson.operations]}
            genotype = self.supernet.genotype_of(self._sample(state.log.picks[epoch]))
            history.append(Epoch(epoch=epoch + 1, genotype=genotype, **fields))
        return RunResult(seed, status, {}, tuple(history), choices)

    def _sample(self, picks: jax.Array) -> Sample:
        return Sample({g.name: own for g, own in zip(self.supernet.choices, picks, strict=True)})

    def _learner(self, numbers: Numbers) -> Reinforce:
        adam = numbers.alpha_lr, numbers.alpha_momentum, numbers.alpha_decay
        return Reinforce(self.controller, *adam, numbers.entropy_weight, numbers.baseline_decay)

    def _weight_lr(self, numbers: Numbers, epoch: jax.Array) -> Any:
        epochs, floor = len(self.timetable.lessons), numbers.weight_lr_min / numbers.weight_lr
        return optax.cosine_decay_schedule(numbers.weight_lr, epochs, floor)(epoch)

    def _weight_optimizer(self, numbers: Numbers, rate: Any) -> optax.GradientTransformation:
        return optax.chain(
            *clip_and_decay(numbers.clip_norm, numbers.weight_decay),
            optax.sgd(rate, numbers.momentum, self.nesterov),
        )

    def _batch(
        self, subsets: Subsets, now: Moment, seed: jax.Array, images: jax.Array
    ) -> tuple[Subsets, Data]:
        """The task's, filled up with padding where a split is smaller than the other's batch."""
        sampler, split = self.sampler, self.sampler.split
        size = min(sampler.batch_size, max(split.weight_images, split.alpha_images))

        def for_weights() -> tuple[Subsets, Data]:
            count = now.epoch * sampler.steps_per_epoch + now.position
            return padded(*sampler.weight_batch(subsets, seed, count, images))

        def for_controller() -> tuple[Subsets, Data]:
            count = now.epoch * sampler.steps_per_walk + now.position
            return padded(*sampler.walked_batch(subsets, seed, count, images))

        def for_scoring() -> tuple[Subsets, Data]:
            return padded(subsets, sampler.plain_batch(subsets, now.position, images))

        def padded(subsets: Subsets, batch: Data) -> tuple[Subsets, Data]:
            return subsets, padded_to(size, batch)

        return jax.lax.switch(now.task, [for_weights, for_controller, for_scoring])
