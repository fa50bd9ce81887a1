"""Against float64 results of DARTS's released PyTorch program."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import beta_darts_jax as bd
from beta_darts_jax.choices import softmax_mixture
from beta_darts_jax.genotypes.darts import PUBLISHED
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.darts import Darts
from beta_darts_jax.spaces.darts_network import DartsNetwork
from beta_darts_jax.spaces.passes import supernet_pass
from tests.spaces.darts_parity import Reference

pytestmark = pytest.mark.usefixtures("float64")

SUPERNET = Reference("darts_supernet")
ALPHA = {kind: SUPERNET[f"alpha/{kind}"] for kind in ("normal", "reduce")}
close = functools.partial(np.testing.assert_allclose, rtol=0, atol=1e-9)


def zeros(shapes):
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def search_at_the_reference(form, **slots):
    """α's optimiser adds the gradient, so that a step shows it."""
    supernet = Darts(channels=2, layers=5, form=form)
    init, step = bd.bilevel_search(supernet, bd.weight_optimizer(0.025), optax.identity(), **slots)
    state = zeros(jax.eval_shape(init, jax.random.key(0), SUPERNET.batch("train")[0]))
    return supernet, step, state._replace(weights=SUPERNET.weights(state.weights), alpha=ALPHA)


@pytest.mark.parametrize(
    "form", [pytest.param("plain", marks=pytest.mark.slow), "tuned"], indirect=True
)
def test_the_supernets_loss_and_gradients(form):
    supernet, _, state = search_at_the_reference(form)
    _, to_alpha = jax.vjp(lambda alpha: softmax_mixture(alpha).weights, ALPHA)
    arguments = state.weights, softmax_mixture(ALPHA), state.batch_stats, SUPERNET.batch("train")
    result = supernet_pass(supernet, "all")(*arguments)
    close(result.cross_entropy, SUPERNET["loss"])
    close(SUPERNET.norms(result.weight_gradient), SUPERNET["grad_norms"])
    for kind, gradient in to_alpha(result.selection_gradient)[0].items():
        close(gradient, SUPERNET[f"alpha_grad/{kind}"])

    variables = {"params": state.weights, "batch_stats": state.batch_stats}
    apply = jax.jit(functools.partial(supernet.apply, mutable="batch_stats"))
    logits, _ = apply(variables, arguments[3][0], arguments[1], Mode(True, jnp.ones(4)))
    close(logits, SUPERNET["logits"])


@pytest.mark.slow
def test_the_second_order_gradient_of_a_whole_step(form):
    _, step, state = search_at_the_reference(form, hypergradient=bd.second_order)
    alpha = jax.jit(lambda *a: step(*a)[0].alpha)(state, *map(SUPERNET.batch, ("train", "valid")))
    for kind in ALPHA:
        close(alpha[kind] - ALPHA[kind], SUPERNET[f"second_order/{kind}"])


def test_the_derived_genotype():
    assert Darts().derive(ALPHA) == SUPERNET["genotype"]


def test_the_network_of_darts_v2(form):
    reference = Reference("darts_v2_network", PUBLISHED["DARTS_V2"])
    network = DartsNetwork(channels=4, layers=5, form=form, genotype=reference.genotype)
    (images, labels), mode = reference.batch("train"), Mode(True, jnp.ones(4))
    variables = zeros(jax.eval_shape(network.init, jax.random.key(0), images, mode))

    def loss(weights):
        out, _ = network.apply(variables | {"params": weights}, images, mode, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(out.main, labels).mean(), out.main

    run = jax.jit(jax.value_and_grad(loss, has_aux=True))
    (value, logits), gradients = run(reference.weights(variables["params"]))
    close(logits, reference["logits"])
    close(value, reference["loss"])
    close(reference.norms(gradients), reference["grad_norms"])
