"""What each stage opens, and what each step of a run does."""

import dataclasses
import enum
import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.genotypes.choice_group import ChoiceGroup


class Lesson(NamedTuple):
    """One epoch of w."""

    stage: int
    """Counted from 1."""
    operations: int
    """How many are open, and likewise of the nodes."""
    nodes: int
    is_warm_up: bool
    ends_stage: bool


def lessons_of(config: SearchConfig, operations: int, nodes: int) -> tuple[Lesson, ...]:
    """A resolved config's epochs, divided evenly. The last stages get those that are left over."""
    stages = {
        "operations": [(count + 1, nodes) for count in range(operations)],
        "nodes": [(operations, count + 1) for count in range(nodes)],
        "fixed": [(operations, nodes)],
    }[str(config.curriculum)]
    epochs, lessons = config.epochs or 0, []
    for index, opened in enumerate(stages):
        length = (epochs + index) // len(stages)
        warm_up = config.frozen_epochs(length)
        lessons += [Lesson(index + 1, *opened, e < warm_up, e == length - 1) for e in range(length)]
    return tuple(lessons)


def opening_order(key: jax.Array, group: ChoiceGroup, preferred: str) -> jax.Array:
    """The options' indices. The first stage needs weights to train; the others come at random."""
    with_weights = (option for option in group.options if option not in group.parameter_free)
    first = preferred if preferred in group.options else next(with_weights, group.options[0])
    index = group.options.index(first)
    others = np.delete(np.arange(len(group.options)), index)
    return jnp.append(index, jax.random.permutation(key, others))


class Task(enum.IntEnum):
    WEIGHTS = 0
    CONTROLLER = 1
    SCORING = 2


class Moment(NamedTuple):
    """Where a step is in its run."""

    epoch: jax.Array
    lesson: Lesson
    task: jax.Array
    position: jax.Array
    """Of the batch in its pass through the images."""
    ends_pass: jax.Array
    ends_epoch: jax.Array


@dataclasses.dataclass(frozen=True)
class Timetable:
    """An epoch is a pass through w's images and, after the warm-up, one through the controller's.
    At the end of a stage, one more through those follows for each of `samples`."""

    lessons: tuple[Lesson, ...]
    weight_steps: int
    controller_steps: int
    samples: int

    @functools.cached_property
    def starts(self) -> tuple[int, ...]:
        """Each epoch's first step, and then the number of all steps."""
        walks = ((not each.is_warm_up) + each.ends_stage * self.samples for each in self.lessons)
        lengths = (self.weight_steps + count * self.controller_steps for count in walks)
        return tuple(itertools.accumulate(lengths, initial=0))

    def at(self, index: jax.Array) -> Moment:
        starts = jnp.array(self.starts)
        epoch = (index >= starts[1:-1]).sum()
        lesson = jax.tree.map(lambda *column: jnp.asarray(np.array(column))[epoch], *self.lessons)
        offset = index - starts[epoch]
        walk, position = jnp.divmod(offset - self.weight_steps, self.controller_steps)
        task = jnp.select([walk < 0, walk == 0], [Task.WEIGHTS, Task.CONTROLLER], Task.SCORING)
        position = jnp.where(walk < 0, offset, position)
        length = jnp.where(walk < 0, self.weight_steps, self.controller_steps)
        ends_epoch = index + 1 == starts[epoch + 1]
        return Moment(epoch, lesson, task, position, position + 1 == length, ends_epoch)
