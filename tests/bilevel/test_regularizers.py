import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import beta_darts_jax as bd


def test_beta_decay_is_the_mean_over_all_rows_of_all_groups():
    rng = np.random.default_rng(0)
    alpha = {"a": rng.normal(size=(6, 5)), "b": rng.normal(size=(2, 3))}
    rows = [row for group in alpha.values() for row in group]

    assert bd.beta_decay(alpha) == pytest.approx(np.mean([np.log(np.exp(r).sum()) for r in rows]))
    beta = np.exp(alpha["b"]) / np.exp(alpha["b"]).sum(1, keepdims=True)
    np.testing.assert_allclose(jax.grad(bd.beta_decay)(alpha)["b"], beta / 8, rtol=1e-5)


def test_beta_decay_takes_a_bare_array():
    assert bd.beta_decay(jnp.zeros((6, 5))) == pytest.approx(np.log(5))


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
