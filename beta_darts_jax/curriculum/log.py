"""The history while it is on the device: one entry for each epoch, and each stage's best cell."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from beta_darts_jax.curriculum.sharing import Outcome
from beta_darts_jax.curriculum.stages import Lesson, Moment, Task
from beta_darts_jax.data.sampling import Sampler

_OF_WEIGHTS = "train_loss", "train_accuracy", "gradient_norm"
_OF_CONTROLLER = "valid_loss", "valid_accuracy", "reward", "entropy"


class Log(NamedTuple):
    metrics: dict[str, jax.Array]
    """The numbers of `Epoch`."""
    picks: jax.Array
    """Those of each epoch's genotype."""
    score: jax.Array
    """The accuracy of the sample being scored, as far as it has got."""

    @classmethod
    def empty(cls, epochs: int, cells: int, slots: int) -> Log:
        metrics = {name: jnp.zeros(epochs) for name in (*_OF_WEIGHTS, *_OF_CONTROLLER, "weight_lr")}
        metrics["best_accuracy"] = jnp.full(epochs, -1, float)
        return cls(metrics, jnp.zeros((epochs, cells, slots, 2), int), jnp.zeros(()))

    def after(
        self, now: Moment, sampler: Sampler, labels: jax.Array, outcome: Outcome,
        merit: tuple[jax.Array, jax.Array], entropy: jax.Array, weight_lr: jax.Array,
        picks: jax.Array,
    ) -> Log:  # fmt: skip
        """An epoch keeps its last step's `picks` or, if it ends a stage, those that score best."""
        metrics, images, split = dict(self.metrics), (labels >= 0).sum(), sampler.split

        def add(task: Task, share: Any, **values: jax.Array) -> None:
            for name, value in values.items():
                term = jnp.where(now.task == task, share * value, 0)
                metrics[name] = metrics[name].at[now.epoch].add(term)

        (loss, accuracy, norm, _), (reward, of_score) = outcome, merit
        of_pool = images / split.alpha_images
        of_weights, of_steps = images / split.weight_images, 1 / sampler.steps_per_walk
        add(Task.WEIGHTS, of_weights, train_loss=loss, train_accuracy=accuracy, gradient_norm=norm)
        add(Task.CONTROLLER, of_pool, valid_loss=loss, valid_accuracy=accuracy)
        add(Task.CONTROLLER, of_steps, reward=reward, entropy=entropy)

        score = jnp.where(now.position > 0, self.score, 0) + of_score * reward
        best = metrics["best_accuracy"][now.epoch]
        wins = (now.task == Task.SCORING) & now.ends_pass & (score > best)
        latest = {"weight_lr": weight_lr, "best_accuracy": jnp.where(wins, score, best)}
        metrics |= {name: metrics[name].at[now.epoch].set(value) for name, value in latest.items()}
        picks = jnp.where(wins | ~now.lesson.ends_stage, picks, self.picks[now.epoch])
        return Log(metrics, self.picks.at[now.epoch].set(picks), score)

    def measured(self, epoch: int, lesson: Lesson) -> dict[str, Any]:
        """On the host: an epoch's numbers, with None for those that it has no steps for."""
        unknown = _OF_CONTROLLER * lesson.is_warm_up + ("best_accuracy",) * (not lesson.ends_stage)
        return {k: None if k in unknown else log[epoch].item() for k, log in self.metrics.items()}
