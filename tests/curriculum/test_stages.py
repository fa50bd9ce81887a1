import collections

import jax
import numpy as np
import pytest

from beta_darts_jax import SearchConfig
from beta_darts_jax.curriculum.stages import Task, Timetable, lessons_of, opening_order
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.choice_group import ChoiceGroup

STAGES = {
    "cnas": [(operations, 4) for operations in range(1, 9)],
    "cnas-node": [(8, nodes) for nodes in range(1, 5)],
    "cnas-fixed": [(8, 4)],
}


def lessons(method, **settings):
    return lessons_of(SearchConfig(space="darts", method=method, **settings).resolved(1, 2.3), 8, 4)


@pytest.mark.parametrize("method", STAGES)
def test_the_three_methods_have_the_papers_budget(method):
    count = len(STAGES[method])
    expected = [
        (stage, *opened, epoch < 160 / count, epoch == 480 / count - 1)
        for stage, opened in enumerate(STAGES[method], 1)
        for epoch in range(480 // count)
    ]
    assert list(lessons(method)) == expected


@pytest.mark.parametrize("method", STAGES)
@pytest.mark.parametrize("frozen_share", [0, 1 / 3, 0.99])
def test_any_epochs_are_divided_evenly_and_each_stage_trains_the_controller(method, frozen_share):
    for epochs in range(8, 30):
        found = lessons(method, epochs=epochs, frozen_share=frozen_share)
        lengths = collections.Counter(lesson.stage for lesson in found).values()
        assert len(found) == epochs and max(lengths) - min(lengths) <= 1
        ends = [lesson for lesson in found if lesson.ends_stage and not lesson.is_warm_up]
        assert [(lesson.operations, lesson.nodes) for lesson in ends] == STAGES[method]


def test_fewer_epochs_than_stages_are_refused():
    with pytest.raises(UserError, match=r"epochs is 7, but cnas has 8 stages.*at least 8"):
        lessons("cnas", epochs=7)


def test_the_steps_are_those_of_nested_loops():
    timetable, expected = Timetable(lessons("cnas-node", epochs=14), 2, 3, samples=2), []
    for epoch, lesson in enumerate(timetable.lessons):
        passes = [(Task.WEIGHTS, 2)] + [(Task.CONTROLLER, 3)] * (not lesson.is_warm_up)
        passes += [(Task.SCORING, 3)] * (2 * lesson.ends_stage)
        steps = [(task, at, at == length - 1) for task, length in passes for at in range(length)]
        expected += [(epoch, *lesson, *step, n == len(steps)) for n, step in enumerate(steps, 1)]

    found = jax.jit(jax.vmap(timetable.at))(np.arange(timetable.starts[-1]))
    np.testing.assert_array_equal(np.transpose(jax.tree.leaves(found)), expected)


@pytest.mark.parametrize(
    ("preferred", "free", "first"), [("c", "a", 2), ("absent", "a", 1), ("absent", "abcd", 0)]
)
def test_an_operation_with_weights_opens_first_and_the_seed_orders_the_rest(preferred, free, first):
    group = ChoiceGroup("cell", ("row",), tuple("abcd"), tuple(free))
    keys = jax.random.split(jax.random.key(0), 60)
    orders = np.asarray(jax.vmap(lambda key: opening_order(key, group, preferred))(keys))
    assert (orders[:, 0] == first).all() and (np.sort(orders) == np.arange(4)).all()
    assert len(np.unique(orders, axis=0)) == 6
