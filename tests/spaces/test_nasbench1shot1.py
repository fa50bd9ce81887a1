"""Against float64 results of the authors' released PyTorch program."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from beta_darts_jax.choices import init_alpha, softmax_mixture
from beta_darts_jax.genotypes.nasbench101 import Cell
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.nasbench1shot1 import NasBench1Shot1
from tests.spaces.darts_parity import Reference

close = functools.partial(np.testing.assert_allclose, rtol=0, atol=1e-9)
LEAVES = {"0.weight": "filters", "1.weight": "norm/scale", "1.bias": "norm/bias"}
OUTSIDE_CELLS = {
    "postprocess.op.1.weight": "head/conv/kernel",
    "classifier.weight": "classifier/kernel",
    "classifier.bias": "classifier/bias",
}


class OneShotReference(Reference):
    def _views(self, flat):
        for name in self["names"]:
            numbers = list(map(int, re.findall(r"\d+", name)))
            if "_choice_blocks" in name:
                size = 3 if numbers[2] == 1 else 1
                owner = f"cell_{numbers[0]}/block_{numbers[1] + 1}/conv_conv{size}x{size}-bn-relu"
            else:
                owner = "cells" in name and f"cell_{numbers[0]}/projection_{numbers[1] + 1}"
            leaf = LEAVES.get(".".join(name.split(".")[-2:]))
            yield flat[OUTSIDE_CELLS.get(name) or f"{owner or 'stem'}/{leaf}"]


def shapes_of(supernet):
    def init(key):
        mixture = softmax_mixture(init_alpha(key, supernet.choices))
        return supernet.init(key, jnp.zeros((2, 32, 32, 3)), mixture, Mode(False, jnp.ones(2)))

    return jax.eval_shape(init, jax.random.key(0))


@pytest.mark.parametrize("number", [1, 2, 3])
def test_logits_loss_and_gradients(number, form, float64):
    reference = OneShotReference(f"nasbench1shot1_space{number}")
    supernet = NasBench1Shot1(number=number, channels=2, layers=1, form=form)
    alpha = {key[6:]: rows for key, rows in reference.items() if key.startswith("alpha/")}
    assert {g.name: (len(g.rows), len(g.options)) for g in supernet.choices} == {
        name: rows.shape for name, rows in alpha.items()
    }
    variables = jax.tree.map(lambda x: np.zeros(x.shape), shapes_of(supernet.clone(form="plain")))
    (images, labels), mode = reference.batch("train"), Mode(True, jnp.ones(4))

    def loss(weights, alpha):
        arguments = variables | {"params": weights}, images, softmax_mixture(alpha), mode
        logits, _ = supernet.apply(*arguments, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), logits

    run = jax.jit(jax.value_and_grad(loss, (0, 1), has_aux=True))
    (value, logits), gradients = run(reference.weights(variables["params"]), alpha)
    close(logits, reference["logits"])
    close(value, reference["loss"])
    close(reference.norms(gradients[0]), reference["grad_norms"])
    for name, gradient in gradients[1].items():
        close(gradient, reference[f"alpha_grad/{name}"])


@pytest.mark.parametrize(
    ("number", "weights", "logits"), [(1, 1_101_402, 24), (2, 1_101_402, 26), (3, 1_509_594, 35)]
)
def test_the_published_sizes(number, weights, logits):
    supernet = NasBench1Shot1(number=number, form="plain")
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes_of(supernet)["params"])) == weights
    assert sum(len(group.rows) * len(group.options) for group in supernet.choices) == logits


def test_derivation_keeps_the_strongest_inputs_and_prunes_a_loose_end():
    alpha = {
        "ops": [[0, 1, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0]],
        "inputs3": [[3, 1, 2]],
        "inputs4": [[0, 5, 4, 1]],
        "output": [[2, 0, 0, 1, 3]],
    }
    # Nothing reads block 3, so block 4 becomes the third.
    operations = "conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3"
    expected = Cell.of([[0], [0, 1], [1, 2], [0, 3]], operations)
    assert NasBench1Shot1(number=1).derive(alpha) == str(expected)
