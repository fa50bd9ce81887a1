"""Sampling, schedules and stopping, with a spy in place of the bi-level step."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.bilevel import method
from beta_darts_jax.bilevel.program import SearchProgram
from beta_darts_jax.bilevel.step import Search
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.sampling import Sampler
from beta_darts_jax.data.splits import ProxySplit

EPOCHS = 5
# Each row's spread after each epoch; it starts at 0.5. Rows settle after 1, 3, 3, 4, 4, 4 epochs.
SPREADS = np.array([[0.4, 1, 2, 3, 4], *[[1, 2, 2, 3, 4]] * 2, *[[1, 2, 3, 1, 5]] * 3]).T


def alpha_with(spreads):
    return {"cell": jnp.outer(jnp.asarray(spreads), jnp.array([-1.0, 0, 0, 0, 1]))}


@pytest.fixture
def run(monkeypatch):
    """Runs 10 images for w in batches of 4; an image's label is its index."""

    def go(stop="never", poisoned_step=None, poison=np.nan, walks=False, **settings):
        calls = []

        def step(state, train, valid, strength, key, train_alpha):
            alpha = alpha_with(SPREADS[len(calls) // 3])
            loss = poison if len(calls) == poisoned_step else (train[1] >= 0).sum() * 1.0
            calls.append((train[1].tolist(), valid[1].tolist(), float(strength)))
            return state._replace(alpha=alpha), bd.StepInfo(*[jnp.asarray(loss)] * 5)

        spy = Search(lambda *_: bd.SearchState((), alpha_with([0.5] * 6), (), (), ()), step)
        monkeypatch.setattr(method, "bilevel_search", lambda *_, **__: spy)
        preprocessing = Preprocessing((0.0,), (1.0,), 0, False)
        config = bd.SearchConfig(epochs=EPOCHS, stop=stop, **settings).resolved(1.0, 2.3)
        sampler = Sampler(ProxySplit(20, 10, 7), True, preprocessing, 4, walks)
        program = SearchProgram(method.Method.of(config, bd.NasBench201()), sampler)
        numbers, data = method.Numbers.of(config, 0), (jnp.zeros((40, 4, 4, 1)), jnp.arange(40))
        state, status = program.init(numbers, data), bd.Status.RUNNING
        while status == bd.Status.RUNNING:
            state, status = program.step(state, jnp.int32(len(calls)), numbers, data)
        return program.summarize(
            jax.device_get(state), len(calls), bd.Status(int(status)), 0
        ), calls

    return go


def test_w_sees_each_of_its_images_once_an_epoch_and_alpha_gets_full_fresh_batches(run):
    _, calls = run()
    epochs = np.reshape([train for train, _, _ in calls], (EPOCHS, 12))
    assert (epochs[:, 10:] == -1).all()
    (subset,) = {frozenset(epoch[:10]) for epoch in epochs}
    assert len(subset) == 10 and subset < set(range(20))
    assert len({tuple(epoch) for epoch in epochs}) == EPOCHS

    batches = [frozenset(valid) for _, valid, _ in calls]
    pool = frozenset.union(*batches)
    assert all(len(batch) == 4 for batch in batches) and len(set(batches)) > 8
    assert len(pool) == 7 and pool < set(range(20, 40))


def test_alpha_can_walk_through_a_new_shuffle_of_its_images_in_each_pass(run):
    walks = np.reshape([valid for _, valid, _ in run(walks=True)[1][:14]], (7, 8))
    assert (walks[:, 7] == -1).all() and len({tuple(walk) for walk in walks}) == 7
    assert len({frozenset(walk) for walk in walks}) == 1 and len(set(walks[0])) == 8


def test_mobilenets_rate_falls_with_every_step(run):
    last_steps = 3 * np.arange(EPOCHS) + 2
    expected = 0.025 * (1 + np.cos(np.pi * last_steps / 15)) / 2
    rates = [epoch.weight_lr for epoch in run(space="mobilenet")[0].history]
    assert rates == pytest.approx(expected, rel=1e-4)


def test_schedules_are_fixed_within_an_epoch_and_follow_the_authors(run):
    result, calls = run()
    assert [strength for *_, strength in calls] == pytest.approx(np.repeat([0, 10, 20, 30, 40], 3))
    expected = 0.001 + 0.012 * (1 + np.cos(np.pi * np.arange(1, 6) / 5))
    assert [epoch.weight_lr for epoch in result.history] == pytest.approx(expected, rel=1e-5)
    assert result.history[0].train_loss == pytest.approx((4 * 4 + 4 * 4 + 2 * 2) / 10)
    assert result.history[0].valid_loss == pytest.approx((4 + 4 + 2) / 3)


@pytest.mark.parametrize(("stop", "epochs"), [(1, 1), (2, 3), (3, 4), ("never", 5)])
def test_criteria_latch_and_are_recorded_whether_or_not_they_stop_the_run(run, stop, epochs):
    result, calls = run(stop)
    assert (result.epochs, len(calls)) == (epochs, 3 * epochs)
    assert str(result.status) == ("finished" if stop == "never" else "stopped")
    fired = [firing and firing.epoch for firing in result.criteria.values()]
    assert fired == [epoch if epoch <= epochs else None for epoch in (1, 3, 4)]
    assert result.criteria[1].genotype.count("avg_pool_3x3") == 6


@pytest.mark.parametrize(
    ("poisoned_step", "poison", "epochs"), [(0, np.nan, 0), (5, 1e6, 1), (14, np.inf, 4)]
)
def test_a_run_that_diverges_keeps_only_its_sound_epochs(run, poisoned_step, poison, epochs):
    result, calls = run(poisoned_step=poisoned_step, poison=poison)
    assert (result.status, result.epochs) == (bd.Status.DIVERGED, epochs)
    assert len(calls) == poisoned_step + 1
    assert result.genotype is None and result.alpha is None
    assert not any(result.criteria.values())
