"""Rows of α that choose a node's inputs, and groups of different shapes."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import softmax

import beta_darts_jax as bd
from beta_darts_jax.bilevel.projection import ProjectionProgram
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.spaces.supernet import Supernet
from tests.bilevel import toy

pytestmark = pytest.mark.usefixtures("float64")

BATCH = np.ones((2, 1, 1, 3)), np.array([0, 1])


class Wired(Supernet):
    """Its logits are the pixel's channels, times the weights of the first and last inputs and of
    each row's second operation. It records the last selection."""

    classes: int = 3

    @property
    def choices(self):
        inputs = ChoiceGroup("inputs", ("out",), tuple("0123"), chooses_inputs=True, keeps=2)
        return ChoiceGroup("ops", ("x", "y"), tuple("abc")), inputs

    @nn.compact
    def __call__(self, images, selection, mode):
        rows, gain = selection.weights, self.param("gain", nn.initializers.ones, (), float)
        self.variable("batch_stats", "seen", lambda: rows).value = rows
        return gain * images[:, 0, 0] * rows["ops"][:, 1].sum() * rows["inputs"][0, ::3].sum()

    def derive(self, alpha):
        kept = sorted(np.argsort(np.ravel(alpha["inputs"]))[-2:].tolist())
        return f"{np.argmax(alpha['ops'], axis=1).tolist()} {kept}"


def one_step(strength=0.0, **slots):
    init, step = bd.bilevel_search(Wired(), optax.set_to_zero(), optax.identity(), **slots)
    state = init(jax.random.key(0), BATCH[0])
    state = state._replace(alpha=jax.tree.map(lambda rows: 1000 * rows, state.alpha))
    return state.alpha, jax.jit(step)(state, BATCH, BATCH, strength, jax.random.key(1))[0]


@pytest.mark.parametrize(("with_inputs", "shares"), [(True, (1 / 3, 1 / 3)), (False, (1 / 2, 0))])
def test_beta_decay_spans_the_inputs_unless_told_not_to(with_inputs, shares):
    """The logits are all equal, so the gradient is that of the regulariser alone."""
    before, after = one_step(1.0, regularize_inputs=with_inputs)
    for name, share in zip(("ops", "inputs"), shares, strict=True):
        expected = share * softmax(before[name], axis=1)
        np.testing.assert_allclose(after.alpha[name] - before[name], expected, atol=1e-12)


def test_a_path_leaves_the_inputs_mixed_and_a_perturbation_moves_them():
    before, after = one_step(relaxation=bd.hard_gumbel_softmax(1.0))
    assert set(np.ravel(after.batch_stats["seen"]["ops"])) == {0, 1}
    np.testing.assert_allclose(after.batch_stats["seen"]["inputs"], softmax(before["inputs"]))
    before, after = one_step(perturbation=bd.random_perturbation(0.1))
    assert jnp.abs(after.batch_stats["seen"]["inputs"] - softmax(before["inputs"])).max() > 0.01


def test_projection_keeps_what_the_logits_need_in_groups_of_different_shapes():
    search, numbers = toy.program_and_numbers("darts")
    search = dataclasses.replace(
        search, method=dataclasses.replace(search.method, supernet=Wired())
    )
    states, projection = toy.run(ProjectionProgram(search, 1), numbers)
    kept = {decision.row: decision.option for decision in projection.decisions}
    assert kept == {"ops x": "b", "ops y": "b", "inputs out": "0 and 3"}
    assert projection.genotype == "[1, 1] [0, 3]"
    assert states[-1].search.batch_stats["seen"]["inputs"].tolist() == [[0.5, 0, 0, 0.5]]
