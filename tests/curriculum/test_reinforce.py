"""With zero weights but for the operations' bias, each decision is softmax(bias) and stays so."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

from beta_darts_jax.curriculum.controller import Controller
from beta_darts_jax.curriculum.reinforce import Policy, Reinforce

DECISIONS, OPEN = 3, 3
CONTROLLER = Controller((((0,),), ((1,),), ((2,),)), operations=4, cells=2, hidden=2)
SETTINGS = dict(learning_rate=0.1, momentum=0.8, decay=0.05, entropy_weight=0.3, baseline_decay=0.7)
LEARNER = Reinforce(CONTROLLER, **SETTINGS)
update = jax.jit(LEARNER.update)


def policy_with(bias):
    like = jax.eval_shape(LEARNER.init, jax.random.key(0))
    parameters, optimizer, _ = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), like)
    return Policy(parameters | {"op_bias": bias}, optimizer, np.float64("nan"))


def test_updates_follow_the_formulas(float64):
    generator = np.random.default_rng(0)
    bias = generator.normal(size=(2, 4))
    policy, first, second, baseline, norms = policy_with(bias), 0, 0, None, []
    for step, reward in enumerate([0.3, 0.9, 30.0, 0.1, 0.5], 1):
        tokens = generator.integers(OPEN, size=(2, DECISIONS))
        policy, entropy = update(policy, tokens, CONTROLLER.allowed(OPEN, DECISIONS), reward)

        baseline = reward if baseline is None else 0.7 * baseline + 0.3 * reward
        p = np.exp(bias[:, :OPEN]) / np.exp(bias[:, :OPEN]).sum(1, keepdims=True)
        each = -(p * np.log(p)).sum(1, keepdims=True)
        gradient = -(reward - baseline) * (np.eye(OPEN)[tokens].sum(1) - DECISIONS * p)
        gradient = np.pad(gradient + 0.3 * DECISIONS * p * (np.log(p) + each), [(0, 0), (0, 1)])
        norms.append(np.linalg.norm(gradient))
        gradient = gradient * min(1, 5 / (norms[-1] + 1e-6)) + 0.05 * bias
        first, second = 0.8 * first + 0.2 * gradient, 0.999 * second + 0.001 * gradient**2
        bias = bias - 0.1 * first / (1 - 0.8**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)

        np.testing.assert_allclose(policy.parameters["op_bias"], bias, rtol=0, atol=1e-9)
        np.testing.assert_allclose([policy.baseline, entropy], [baseline, DECISIONS * each.sum()])
    assert min(norms) < 5 < max(norms)


def test_a_stage_of_one_cell_moves_only_the_baseline(float64):
    before, tokens = policy_with(np.ones((2, 4))), np.zeros((2, DECISIONS), int)
    after, entropy = update(before, tokens, CONTROLLER.allowed(1, DECISIONS), 0.25)
    jax.tree.map(np.testing.assert_array_equal, after[:2], before[:2])
    assert (after.baseline, entropy) == pytest.approx((0.25, 0))


def test_the_manuals_controller_learns_its_reward():
    page, scope = Path(__file__).parents[2] / "docs" / "cnas.md", {}
    exec(re.search(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)[1], scope)
    rewards = np.asarray(scope["rewards"])
    assert rewards[:50].mean() < 0.3 and rewards[-50:].mean() > 0.7
