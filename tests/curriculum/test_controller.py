import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare

from beta_darts_jax.curriculum.controller import Controller
from beta_darts_jax.curriculum.reinforce import Reinforce
from beta_darts_jax.genotypes.darts import EDGES
from beta_darts_jax.spaces.darts import Darts

DRAWS = 40_000
# A node of two inputs from two sources, then one with no choice of source. Two of three operations
# are open, so tokens 0 and 1 are sources, 2 and 3 operations, and 4 is closed.
SMALL = Controller((((0, 1), (0, 1)), ((2,),)), operations=3, hidden=4)
EVERY = np.array(list(itertools.product(*[(0, 1)] * 2, *[(2, 3)] * 3)))[:, None]


def made_parameters(controller, scale):
    generator, shapes = np.random.default_rng(0), jax.eval_shape(controller.init, jax.random.key(0))
    return {name: scale * generator.normal(size=like.shape) for name, like in shapes.items()}


@jax.jit(static_argnums=(0, 3))
def draws(controller, parameters, allowed, count):
    """The controller's, and uniform ones."""

    def both(key):
        uniform = controller.sample_uniformly(key, allowed)
        return controller.sample(parameters, key, allowed), uniform

    return jax.vmap(both)(jax.random.split(jax.random.key(0), count))


def frequencies(tokens):
    return (np.asarray(tokens)[:, None] == EVERY[None]).all((2, 3)).sum(0)


@pytest.fixture(scope="module")
def small():
    parameters, allowed = made_parameters(SMALL, 0.8), SMALL.allowed(2, 2)
    log_p, entropy = jax.jit(jax.vmap(SMALL.assess, (None, 0, None)))(parameters, EVERY, allowed)
    counts = map(frequencies, draws(SMALL, parameters, allowed, DRAWS))
    return parameters, allowed, np.exp(np.float64(log_p)), np.asarray(entropy), *counts


def test_it_matches_the_released_program(float64):
    data = dict(np.load(Path(__file__).parents[1] / "data" / "cnas_controller.npz"))
    cases = zip(*map(data.pop, ("open_ops", "decisions", "log_prob", "entropy")), strict=True)
    controller = Controller(Darts.slots, operations=8, hidden=16)
    parameters = {name: values[None] for name, values in data.items()}
    assess = jax.jit(controller.assess)
    for operations, decisions, *expected in cases:
        tokens = decisions + np.tile([0, 0, 5, 5], 4)
        found = assess(parameters, tokens[None], controller.allowed(operations, 4))
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


def test_each_cell_has_its_own_167_176_uniform_parameters():
    parameters = jax.jit(Controller(Darts.slots, operations=8, cells=2).init)(jax.random.key(0))
    normal, reduce = np.hstack([np.reshape(each, (2, -1)) for each in parameters.values()])
    assert len(normal) == 167_176 and abs(np.corrcoef(normal, reduce)[0, 1]) < 0.01
    quantiles = np.quantile(normal, np.linspace(0, 1, 5))
    np.testing.assert_allclose(quantiles, np.linspace(-0.1, 0.1, 5), atol=1e-3)


def test_probabilities_sum_to_one_and_match_the_frequencies(small):
    _, _, p, entropy, counts, uniform_counts = small
    assert p.sum() == pytest.approx(1, abs=1e-5) and p.max() > 5 * p.min()
    assert counts.sum() == uniform_counts.sum() == DRAWS
    assert chisquare(counts, DRAWS * p / p.sum()).pvalue > 0.01
    assert chisquare(uniform_counts).pvalue > 0.01
    assert p @ entropy == pytest.approx(-p @ np.log(p), abs=1e-5)  # The chain rule of entropy.


def test_the_likeliest_cell_takes_the_most_probable_token_at_each_decision(small):
    parameters, allowed, p, *_ = small
    remaining, path = p.reshape([2] * 5), []
    while remaining.ndim:
        path.append(remaining.reshape(2, -1).sum(1).argmax())
        remaining = remaining[path[-1]]
    found = jax.jit(SMALL.likeliest)(parameters, allowed)
    np.testing.assert_array_equal(found[0], np.add(path, [0, 0, 2, 2, 2]))


def test_the_estimated_gradient_is_that_of_the_expected_reward(small, float64):
    parameters, allowed, *_, counts, _ = small
    rewards, learner = np.random.default_rng(1).random(len(EVERY)), Reinforce(SMALL)
    every_loss = jax.vmap(learner._replace(entropy_weight=0).loss, (None, 0, None, 0))

    @jax.jit
    @jax.grad
    def estimate(parameters, shares):
        return -shares @ every_loss(parameters, EVERY, allowed, rewards - 0.4)[0]

    @jax.jit
    def probabilities(parameters):
        return jnp.exp(jax.vmap(SMALL.assess, (None, 0, None))(parameters, EVERY, allowed)[0])

    def exact(name, index, step=1e-5):
        change = np.zeros_like(parameters[name])
        change[index] = step
        up, down = (parameters | {name: parameters[name] + sign * change} for sign in (1, -1))
        return rewards @ np.subtract(probabilities(up), probabilities(down)) / (2 * step)

    def flat(gradient):
        return np.concatenate([np.ravel(gradient[name]) for name in parameters])

    truth = np.array(
        [exact(n, i) for n, each in parameters.items() for i in np.ndindex(each.shape)]
    )
    expected, sampled = (
        flat(estimate(parameters, shares)) for shares in (probabilities(parameters), counts / DRAWS)
    )
    np.testing.assert_allclose(expected, truth, atol=1e-9)
    assert np.linalg.norm(sampled - truth) < 0.1 * np.linalg.norm(truth)


def test_only_open_operations_and_nodes_are_picked_however_much_others_are_preferred():
    controller = Controller(Darts.slots, operations=8, cells=2, hidden=4)
    parameters, order = made_parameters(controller, 0.1), np.array([4, 0, 1, 2, 3, 7, 6, 5])
    picks = jax.jit(jax.vmap(lambda tokens: controller.picks(tokens, jnp.asarray(order))))
    for operations, nodes in [(1, 4), (3, 4), (8, 4), (8, 1), (8, 3)]:
        parameters["op_bias"][:] = 1e4 * (np.arange(8) >= operations)
        for tokens in draws(controller, parameters, controller.allowed(operations, nodes), 200):
            rows, options = np.asarray(picks(tokens)).reshape(-1, 8, 2).T
            for slot in range(8):
                target, is_open = 2 + slot // 2, slot < 2 * nodes
                assert set(options[slot]) == (set(order[:operations]) if is_open else {-1})
                sources = range(target if is_open else 1)
                assert {EDGES[row] for row in rows[slot]} == {(target, each) for each in sources}


def test_a_source_goes_with_its_own_operation():
    found = SMALL.picks(np.array([[1, 0, 2, 3, 4]]), jnp.array([2, 0, 1]))
    assert found.tolist() == [[[1, 2], [0, 0], [2, 1]]]


def test_absent_nodes_count_for_nothing(small):
    parameters, *_ = small
    shorter = Controller(SMALL.slots[:1], SMALL.operations, hidden=SMALL.hidden)
    found = jax.jit(SMALL.assess)(parameters, np.array([[1, 0, 2, 4, -1]]), SMALL.allowed(3, 1))
    expected = jax.jit(shorter.assess)(parameters, np.array([[1, 0, 2, 4]]), shorter.allowed(3, 1))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
