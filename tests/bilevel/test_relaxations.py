import jax
import numpy as np
import pytest

from beta_darts_jax.bilevel.relaxations import gumbel_softmax, hard_gumbel_softmax
from beta_darts_jax.choices import Mixture, Path

SHARES = np.array([0.5, 0.3, 0.15, 0.05])
DRAWS = 20_000


def sample(relax):
    return jax.jit(relax)(jax.random.key(0), {"cell": np.tile(np.log(SHARES) + 3, (DRAWS, 1))})


@pytest.mark.parametrize("temperature", [0.1, 10.0])
def test_gdas_opens_one_gate_as_often_as_softmax_says_at_any_temperature(temperature):
    path = sample(hard_gumbel_softmax(temperature))
    gates = np.asarray(path.weights["cell"])
    assert isinstance(path, Path)
    np.testing.assert_array_equal(np.sort(gates), np.tile([0, 0, 0, 1], (DRAWS, 1)))
    np.testing.assert_allclose(gates.mean(0), SHARES, atol=0.012)


def test_snas_draws_from_the_concrete_distribution():
    mixture = sample(gumbel_softmax(2.0))
    weights = np.asarray(mixture.weights["cell"])
    assert isinstance(mixture, Mixture)
    np.testing.assert_allclose(weights.sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(np.bincount(weights.argmax(1)) / DRAWS, SHARES, atol=0.012)
    # The difference of two Gumbel draws is logistic.
    odds = 2.0 * np.log(weights[:, 0] / weights[:, 1])
    assert odds.mean() == pytest.approx(np.log(0.5 / 0.3), abs=0.04)
    assert odds.std() == pytest.approx(np.pi / np.sqrt(3), rel=0.03)
