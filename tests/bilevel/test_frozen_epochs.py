"""PC-DARTS trains w alone in the first three of ten epochs."""

import chex
import jax
import numpy as np
import optax
import pytest

from beta_darts_jax.data.sampling import key_for
from tests.bilevel import oracle, toy

pytestmark = pytest.mark.usefixtures("float64")

FROZEN_STEPS = 3 * toy.STEPS_PER_EPOCH


def search(**settings):
    return toy.run(*toy.program_and_numbers("pc-darts", alpha_lr=0.05, **settings))


def test_alpha_and_its_optimiser_wait_while_w_trains():
    states, _ = search()
    first, last_frozen, thawed = (states[i].search for i in (0, FROZEN_STEPS, FROZEN_STEPS + 1))
    chex.assert_trees_all_equal(last_frozen.alpha, first.alpha)
    chex.assert_trees_all_equal(last_frozen.alpha_opt, first.alpha_opt)
    assert optax.tree.get(thawed.alpha_opt, "count") == 1
    assert all((thawed.alpha[name] != first.alpha[name]).all() for name in ("cell", "gain"))


def test_the_whole_search_follows_the_oracle():
    states, _ = search(regularizer="beta-decay")
    recipe = oracle.Recipe(alpha_lr=0.05, strength=(0, 50))
    expected = oracle.State.of(states[0].search)
    for index, before in enumerate(states[:-1]):
        epoch = oracle.Epoch(recipe, index // toy.STEPS_PER_EPOCH)
        train, valid = jax.device_get(toy.batches_of(before.subsets, index))
        if index < FROZEN_STEPS:
            epoch.train_weights(expected, train, None, None)
        else:
            epoch.step(expected, train, valid, key_for(0, "noise", index))
    chex.assert_trees_all_close(
        (states[-1].search.weights["kernels"], states[-1].search.alpha),
        (expected.kernels, expected.alpha),
        atol=1e-8,
    )
    np.testing.assert_allclose(states[-1].search.batch_stats["centre"], expected.centre)


def test_frozen_epochs_report_no_validation_numbers():
    _, result = search()
    assert str(result.status) == "finished"
    for name in ("valid_loss", "valid_accuracy"):
        assert [getattr(e, name) is None for e in result.history] == [True] * 3 + [False] * 7
    assert all(epoch.train_loss > 0 for epoch in result.history)


def test_an_alpha_that_stands_still_because_it_is_frozen_is_not_determined():
    states, result = search()
    spreads = np.std([state.search.alpha["cell"] for state in states[FROZEN_STEPS::2]], axis=2)
    determined = np.maximum.accumulate(np.diff(spreads, axis=0) <= 0).sum(1)
    assert [epoch.determined for epoch in result.history] == [0, 0, 0, *determined]


def test_alpha_can_sit_out_every_other_step():
    states, result = toy.run(*toy.program_and_numbers("darts", alpha_every=2))
    alphas = np.array([state.search.alpha["cell"] for state in states])
    assert np.diff(alphas, axis=0).any((1, 2)).tolist() == [True, False] * toy.EPOCHS
    program, numbers = toy.program_and_numbers("darts")
    after, _ = toy.advance(program, states[0], np.int32(0), numbers, toy.images_and_labels())
    assert result.history[0].valid_loss == pytest.approx(2 * after.metrics["valid_loss"][0])
