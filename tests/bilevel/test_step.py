import chex
import jax
import numpy as np
import optax
import pytest

import beta_darts_jax as bd


def random_batch(*leading):
    rng = np.random.default_rng(0)
    return rng.normal(size=(*leading, 8, 8, 1)), rng.integers(3, size=leading)


def test_vmapped_steps_equal_single_ones(float64):
    supernet = bd.NasBench201(classes=3, channels=1, layers=1)
    init, step = bd.bilevel_search(supernet, optax.adam(0.01), optax.sgd(0.1))
    keys, batches = jax.random.split(jax.random.key(0), 2), random_batch(2, 5)
    strengths = np.array([0.0, 3.0])

    together = jax.jit(jax.vmap(step))(
        jax.vmap(init)(keys, batches[0]), batches, batches, strengths
    )
    for run in range(2):
        batch = batches[0][run], batches[1][run]
        alone = jax.jit(step)(init(keys[run], batch[0]), batch, batch, strengths[run])
        lane = jax.tree.map(lambda x, run=run: x[run], together)
        chex.assert_trees_all_close(lane, alone, atol=1e-8)


def test_the_users_chains_and_regularizer_are_the_ones_applied():
    supernet = bd.NasBench201(classes=3, channels=1, layers=1)
    init, step = bd.bilevel_search(
        supernet, optax.set_to_zero(), optax.sgd(1.0), lambda alpha: alpha["cell"].sum()
    )
    batch = random_batch(5)
    state, step = init(jax.random.key(0), batch[0]), jax.jit(step)
    (plain, _), (regularized, _) = (step(state, batch, batch, strength) for strength in (0.0, 2.0))

    chex.assert_trees_all_equal(plain.weights, state.weights)
    np.testing.assert_allclose(regularized.alpha["cell"], plain.alpha["cell"] - 2, atol=1e-6)


def test_the_tuned_form_refuses_mixed_precision_under_x64(float64):
    supernet = bd.NasBench201(channels=2, layers=1, form="tuned", mixed_precision=True)
    init, step = bd.bilevel_search(supernet, bd.weight_optimizer(), bd.alpha_optimizer())
    batch = np.zeros((2, 8, 8, 3)), np.zeros(2, int)
    with pytest.raises(bd.UserError, match='needs form="plain"'):
        jax.eval_shape(lambda: step(init(jax.random.key(0), batch[0]), batch, batch))
