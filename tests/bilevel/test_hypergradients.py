import jax
import numpy as np
import optax
import pytest

import beta_darts_jax as bd
from beta_darts_jax.bilevel.hypergradients import second_order
from tests.bilevel import oracle, toy

pytestmark = pytest.mark.usefixtures("float64")


@jax.jit
def descend(lr, flood_level, strength, train, valid):
    """The states around a second step, in which α moves by minus its gradient."""
    weights = bd.weight_optimizer(lr, flood_level, clip_norm=0.1)
    init, step = bd.bilevel_search(toy.Toy(), weights, optax.sgd(1.0), hypergradient=second_order)

    def advance(state, _):
        state, _ = step(state, train, valid, strength)
        return state, state

    return jax.lax.scan(advance, init(jax.random.key(0), train[0]), length=2)[1]


@pytest.mark.parametrize(("flood_level", "sign"), [(0.0, 1), (9.0, -1)])
def test_second_order_approaches_the_unrolled_gradient_and_keeps_beta_decay(flood_level, sign):
    rng, lr, strength = np.random.default_rng(0), 0.05, 3.0
    train, valid = ((rng.normal(size=(8, 1, 1, 3)), rng.integers(3, size=8)) for _ in range(2))
    states = jax.device_get(descend(lr, flood_level, strength, train, valid))
    (alpha, after), (w, _) = states.alpha["cell"], states.weights["kernels"]
    velocity = optax.tree.get(states.weight_opt, "trace")[0].reshape(3, 4, 3, 3)

    def ahead(alpha):
        beta = {"cell": oracle.softmax(alpha)}
        descent = sign * oracle.gradient(lambda w: oracle.loss(w, beta, train), w) + 3e-4 * w
        return w - lr * (0.9 * velocity + descent)

    def objective(w, alpha):
        beta_decay = np.log(np.exp(alpha).sum(1)).mean()
        return oracle.loss(w, {"cell": oracle.softmax(alpha)}, valid) + strength * beta_decay

    def unrolled(alpha):
        return objective(ahead(alpha), alpha)

    nudges = 1e-5 * np.eye(12).reshape(12, 3, 4)
    exact = np.reshape([unrolled(alpha + n) - unrolled(alpha - n) for n in nudges], (3, 4)) / 2e-5
    fixed = ahead(alpha)
    direct = oracle.gradient(lambda alpha: objective(fixed, alpha), alpha)
    assert np.linalg.norm(alpha - after - exact) < 1e-3 * np.linalg.norm(direct - exact)


def test_second_order_is_first_order_when_w_does_not_move():
    rng = np.random.default_rng(0)
    train, valid = ((rng.normal(size=(8, 1, 1, 3)), rng.integers(3, size=8)) for _ in range(2))
    states = jax.device_get(descend(0.0, 0.0, 0.0, train, valid))
    (alpha, after), (w, _) = states.alpha["cell"], states.weights["kernels"]
    expected = oracle.gradient(lambda a: oracle.loss(w, {"cell": oracle.softmax(a)}, valid), alpha)
    np.testing.assert_allclose(alpha - after, expected, atol=1e-12)
