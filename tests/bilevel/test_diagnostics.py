import functools

import jax
import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.bilevel.hessian import dominant_eigenvalue
from tests.bilevel import oracle, toy

pytestmark = pytest.mark.usefixtures("float64")


def test_the_dominant_eigenvalue_is_the_largest_signed_one_over_all_groups():
    rng = np.random.default_rng(11)
    kernels, cell, gain = (rng.normal(size=shape) for shape in [(3, 4, 3, 3), (3, 4), (1, 2)])
    batch = rng.normal(size=(8, 1, 1, 3)), np.array([0, 1, 2, 0, 1, 2, 0, -1])
    alpha, running = {"cell": cell, "gain": gain}, {"centre": np.ones(3)}
    state = bd.SearchState({"kernels": kernels}, alpha, running, (), ())

    def loss(flat):
        alpha = {"cell": flat[:12].reshape(3, 4), "gain": flat[None, 12:]}
        return oracle.loss(kernels, oracle.softmaxes(alpha), batch, 0.3)

    least, *_, largest = np.linalg.eigvalsh(oracle.hessian(loss, np.append(cell, gain)))
    assert -least > 1.1 * largest
    measure = jax.jit(dominant_eigenvalue, static_argnums=0)
    assert measure(toy.Toy(channel_groups=4), state, batch, 0.3) == pytest.approx(largest, rel=1e-5)


def search(**settings):
    diagnostics = "accuracy", "hessian"
    return toy.run(*toy.program_and_numbers("darts-minus", diagnostics, alpha_lr=0.05, **settings))


@pytest.mark.parametrize(("decoupled", "l2"), [(False, 0.2), (True, 0.0)])
def test_the_history_has_the_eigenvalue_for_the_epochs_last_batch_with_l2(decoupled, l2):
    states, result = search(alpha_decay=0.2, decouple_alpha_decay=decoupled)
    _, valid = jax.device_get(toy.batches_of(states[7].subsets, 7))
    after = oracle.State.of(states[8].search)

    def loss(rows):
        entropy = oracle.loss(after.kernels, {"cell": oracle.softmax(rows)}, valid, skip=0.7)
        return entropy + l2 / 2 * (rows**2).sum()

    expected = np.linalg.eigvalsh(oracle.hessian(loss, after.alpha["cell"])).max()
    assert result.history[3].hessian_eigenvalue == pytest.approx(expected, rel=1e-5)


def test_supernet_accuracy_is_over_all_of_alphas_images_with_running_statistics():
    states, result = search()
    expected = []
    for epoch, state in enumerate(states[2::2]):
        now, skip = oracle.State.of(state.search), 1 - epoch / toy.EPOCHS
        measure = functools.partial(
            oracle.accuracy, now.kernels, oracle.softmaxes(now.alpha), skip=skip, centre=now.centre
        )
        pool = state.subsets.alpha_pool
        expected.append(oracle.mean_over_pool(measure, pool, *toy.images_and_labels()))
    assert len(set(expected)) > 2
    assert [epoch.supernet_accuracy for epoch in result.history] == pytest.approx(expected)


def measured_epochs(result):
    (epochs,) = {
        tuple(epoch.epoch for epoch in result.history if getattr(epoch, name) is not None)
        for name in ("supernet_accuracy", "hessian_eigenvalue")
    }
    return epochs


def test_measurements_come_at_their_interval_and_at_the_end_and_change_nothing():
    (_, sparse), (_, dense) = search(diagnose_every=4), search()
    assert measured_epochs(sparse) == (4, 8, 10)
    assert sparse.history[7] == dense.history[7] and sparse.alpha == dense.alpha


def test_a_run_that_stops_early_is_measured_in_its_last_epoch():
    _, result = search(diagnose_every=100, stop=1, lambda_max=50)
    assert result.epochs < toy.EPOCHS
    assert measured_epochs(result) == (result.epochs,)
