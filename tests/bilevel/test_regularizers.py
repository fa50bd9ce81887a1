import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import beta_darts_jax as bd
from beta_darts_jax.bilevel.regularizers import beta_global, beta_zero
from tests.bilevel import oracle, toy


def test_beta_decay_is_the_mean_over_all_rows_of_all_groups():
    rng = np.random.default_rng(0)
    alpha = {"a": rng.normal(size=(6, 5)), "b": rng.normal(size=(2, 3))}
    rows = [row for group in alpha.values() for row in group]

    assert bd.beta_decay(alpha) == pytest.approx(np.mean([np.log(np.exp(r).sum()) for r in rows]))
    beta = np.exp(alpha["b"]) / np.exp(alpha["b"]).sum(1, keepdims=True)
    np.testing.assert_allclose(jax.grad(bd.beta_decay)(alpha)["b"], beta / 8, rtol=1e-5)


def test_beta_decay_takes_a_bare_array():
    assert bd.beta_decay(jnp.zeros((6, 5))) == pytest.approx(np.log(5))


def test_beta_global_and_beta_zero_span_all_entries_of_all_groups():
    rng = np.random.default_rng(0)
    alpha = {"a": rng.normal(size=(6, 5)), "b": rng.normal(size=(2, 3))}
    powers, of_b = np.exp(np.append(*alpha.values())), np.exp(alpha["b"])

    assert beta_global(alpha) == pytest.approx(np.log(powers.sum()))
    np.testing.assert_allclose(jax.grad(beta_global)(alpha)["b"], of_b / powers.sum(), rtol=1e-5)
    assert beta_zero(alpha) == pytest.approx(np.log1p(powers).mean())
    np.testing.assert_allclose(jax.grad(beta_zero)(alpha)["b"], of_b / (1 + of_b) / 36, rtol=1e-5)


@pytest.mark.parametrize(
    ("regularizer", "value"), [(bd.beta_decay, 500), (beta_global, 500), (beta_zero, 250)]
)
def test_a_huge_alpha_overflows_no_regularizer(regularizer, value):
    found, gradient = jax.value_and_grad(regularizer)(jnp.array([[500.0, -500.0]]))
    assert found == pytest.approx(value)
    np.testing.assert_allclose(gradient, [[value / 500, 0]], atol=1e-6)


def test_a_plain_gradient_step_scales_beta_as_in_equation_11(float64):
    rng, lr, strength = np.random.default_rng(0), 0.3, 6.0
    batch, alpha = (rng.normal(size=(8, 1, 1, 3)), rng.integers(3, size=8)), rng.normal(size=(3, 4))
    init, step = bd.bilevel_search(toy.Toy(), optax.sgd(0.1), optax.sgd(lr))
    state, step = init(jax.random.key(0), batch[0])._replace(alpha={"cell": alpha}), jax.jit(step)
    plain, decayed = (step(state, batch, batch, each)[0].alpha["cell"] for each in (0.0, strength))

    # The equation is for one edge, and the regulariser is a mean over three.
    for before, after, with_decay in zip(alpha, np.array(plain), np.array(decayed), strict=True):
        gaps = np.subtract.outer(np.exp(before), np.exp(before)) / np.exp(before).sum()
        theta = np.exp(after).sum() / (np.exp(gaps) ** (lr * strength / 3) @ np.exp(after))
        np.testing.assert_allclose(oracle.softmax(with_decay) / oracle.softmax(after), theta)
        assert theta[before.argmax()] < 1 < theta[before.argmin()]


@pytest.mark.parametrize(("loss", "sign"), [(1.5, 1), (0.5, -1), (1.0, 0)])
def test_flooding_reverses_the_loss_gradient_but_not_the_decay(loss, sign):
    chain = optax.chain(bd.flooding(1.0), optax.add_decayed_weights(0.1), optax.sgd(1.0))
    weights = jnp.array([2.0])
    update, _ = chain.update(jnp.array([3.0]), chain.init(weights), weights, value=loss)
    assert update[0] == pytest.approx(-(3 * sign + 0.2))


@pytest.mark.parametrize("losses", [(3.0, 0.9), (0.9, 3.0)])
def test_flooding_under_accumulation_follows_the_mean_loss(losses):
    chain = optax.MultiSteps(optax.chain(bd.flooding(1.0), optax.sgd(1.0)), 2)
    gradient = jnp.ones(1)
    state = chain.init(gradient)
    for count in (1, 2):
        update, state = chain.update(gradient, state, value=np.mean(losses[:count]))
    assert update[0] == -1


def test_flooding_holds_a_loss_at_its_level():
    chain, x = optax.chain(bd.flooding(0.5), optax.sgd(0.01)), jnp.array(2.0)
    state = chain.init(x)
    for _ in range(150):
        update, state = chain.update(2 * x, state, value=x**2)
        x += update
    assert x**2 == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("clip_mixture", "norm"), [(True, 13), (False, 5)])
def test_the_clip_counts_the_mixture_only_when_told(clip_mixture, norm):
    chain = bd.weight_optimizer(1.0, weight_decay=0.0, clip_norm=1.0, clip_mixture=clip_mixture)
    gradient = jnp.array([3.0, 4.0])
    extra = {"value": 1.0, "mixture_gradient": jnp.array([12.0])}
    update, _ = chain.update(gradient, chain.init(gradient), gradient, **extra)
    np.testing.assert_allclose(update, -gradient / norm, rtol=1e-5)
