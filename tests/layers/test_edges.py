"""Edges against hand-written ones: values, running statistics and every gradient."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from beta_darts_jax.layers.edges import MixedEdge
from beta_darts_jax.layers.normalization import Mode
from tests.layers import by_hand

pytestmark = pytest.mark.usefixtures("float64")

REAL = 3  # The fourth image is padding.
X, COTANGENT = np.random.default_rng(0).normal(size=(2, 4, 4, 4, 2))
OWN = (by_hand.squashed_conv,)


def value_and_gradients(edge, weights, params):
    def loss(x, weights, params):
        out, stats = edge(x, weights, params)
        return (out[:REAL] * COTANGENT[:REAL]).sum(), (out[:REAL], stats)

    gradients, (out, stats) = jax.grad(loss, (0, 1, 2), has_aux=True)(X, weights, params)
    return dict(zip(("x", "weights", "params"), gradients, strict=True), out=out, stats=stats)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def ours(module, is_path, training, weights, params, stats):
    mode = Mode(training, (jnp.arange(4) < REAL).astype(float))

    def edge(x, weights, params):
        variables = {"params": params, "batch_stats": stats}
        out, updated = module.apply(variables, x, weights, mode, is_path, mutable="batch_stats")
        return out, updated["batch_stats"]

    return value_and_gradients(edge, weights, params)


@functools.partial(jax.jit, static_argnums=(0, 1))
def expected(is_path, training, weights, params, stats):
    def edge(x, weights, params):
        if is_path:
            return by_hand.path_edge(x[:REAL], weights, weights.argmax(), params, stats, training)
        return by_hand.mixed_edge(x[:REAL], weights, params, stats, training)

    return value_and_gradients(edge, weights, params)


def check(form, operations, weights, *, is_path, training):
    """Returns the library's results, and the running statistics before."""
    module = MixedEdge(2, form, operations)
    variables = by_hand.random_variables(module, X, weights, Mode(False, jnp.ones(4)))
    found = jax.device_get(ours(module, is_path, training, weights, *variables))
    wanted = expected(is_path, training, weights, *variables)
    chex.assert_trees_all_close(found, wanted, rtol=1e-9, atol=1e-9)
    return found, variables[1]


@pytest.mark.parametrize(
    ("operations", "chosen"), [*(((), i) for i in range(5)), *((OWN, i) for i in range(6))]
)
def test_a_path_runs_and_trains_only_its_chosen_operation(form, operations, chosen):
    gates = np.eye(5 + len(operations))[chosen]
    found, before = check(form, operations, gates, is_path=True, training=True)

    np.testing.assert_allclose(found["weights"][gates == 0], COTANGENT[:REAL].sum())
    ran = {2: "nor_conv_1x1", 3: "nor_conv_3x3", 5: "own_0"}.get(chosen)
    for name in before.keys() - {ran}:
        chex.assert_trees_all_equal(found["stats"][name], before[name])
        assert not np.any(jax.tree.leaves(found["params"][name]))


def test_a_path_with_running_statistics(form):
    for gates in np.eye(5):
        found, before = check(form, (), gates, is_path=True, training=False)
        chex.assert_trees_all_equal(found["stats"], before)


@pytest.mark.parametrize("training", [True, False])
def test_a_mixture_with_a_users_operation_under_batch_or_running_statistics(form, training):
    weights = np.random.default_rng(0).dirichlet(np.ones(6))
    found, _ = check(form, OWN, weights, is_path=False, training=training)
    assert found["weights"][0] == 0 and found["weights"][1:].all()
