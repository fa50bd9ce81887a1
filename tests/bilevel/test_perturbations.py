import jax
import jax.numpy as jnp
import numpy as np
import pytest

from beta_darts_jax.bilevel.perturbations import adversarial_perturbation, random_perturbation
from tests.bilevel import oracle

pytestmark = pytest.mark.usefixtures("float64")

BETA = oracle.softmax(np.random.default_rng(0).normal(size=(200, 4)))


def test_random_noise_is_added_to_beta_and_an_emptied_row_keeps_its_largest_entry():
    key = jax.random.key(0)
    noisy = BETA + 0.9 * oracle.draw(jax.random.uniform, key, BETA.shape, minval=-1)
    emptied = (noisy <= 0).all(1)
    assert (noisy[emptied].argmax(1) != BETA[emptied].argmax(1)).any() and (noisy > 1).any()

    found = np.asarray(random_perturbation(0.9)(key, {"cell": BETA}, None)["cell"])
    np.testing.assert_allclose(found, oracle.project(noisy), atol=1e-12)
    np.testing.assert_array_equal(found[emptied], np.eye(4)[noisy[emptied].argmax(1)])


def test_each_group_gets_its_own_noise():
    found = random_perturbation(0.1)(jax.random.key(0), {"a": BETA, "b": BETA}, None)
    assert (np.abs(found["a"] - found["b"]).max(1) > 0).all()


@jax.jit
def attack(key, beta, curvature):
    """On a loss that is least (curvature 1) or greatest (−1) at `beta`."""
    loss = jax.value_and_grad(lambda point: curvature * jnp.square(point["cell"] - beta).sum())
    return adversarial_perturbation(0.2)(key, {"cell": beta}, loss)["cell"]


def test_an_attack_that_raises_the_loss_is_kept():
    key, beta = jax.random.key(0), BETA[:6]
    expected = oracle.attacked_point(key, beta, 0.2, lambda point: ((point - beta) ** 2).sum())
    assert np.abs(expected - beta).max() > 0.15
    np.testing.assert_allclose(attack(key, beta, 1.0), expected, atol=1e-12)


def test_an_attack_that_lowers_the_loss_gives_way_to_beta():
    np.testing.assert_array_equal(attack(jax.random.key(0), BETA[:6], -1.0), BETA[:6])
