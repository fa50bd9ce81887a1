"""Sampled passes against the mixture of their counts, which the parity tests tie to PyTorch."""

import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict
from jax.flatten_util import ravel_pytree

import beta_darts_jax as bd
from beta_darts_jax.choices import Mixture, Sample
from beta_darts_jax.genotypes.darts import EDGES, OPERATIONS
from beta_darts_jax.layers.backend import default_form
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.darts_network import DartsNetwork
from beta_darts_jax.spaces.passes import supernet_pass

KEY = jax.random.key(0)
IMAGES, LABELS = np.random.default_rng(0).normal(size=(4, 8, 8, 3)), np.array([1, 0, 2, -1])
MODE = Mode(True, np.ones(4))


def dense(x, normalize):
    return normalize(nn.Dense(x.shape[-1], use_bias=False)(jnp.tanh(x)))


SOME = ("skip_connect", "none", "sep_conv_3x3")
SUPERNETS = {
    "darts": bd.Darts(3, 2, 3, candidates=SOME, operations=(dense,)),
    "nasbench201": bd.NasBench201(
        3, 2, 1, candidates=("nor_conv_3x3", "none"), operations=(dense,)
    ),
    "all of darts": bd.Darts(3, 2, 4, auxiliary_skip=True),
    "all of nasbench201": bd.NasBench201(3, 2, 2),
}
SPACES = [
    *list(SUPERNETS)[:2],
    *(pytest.param(n, marks=pytest.mark.slow) for n in list(SUPERNETS)[2:]),
]


def darts_sample(options, **cells):
    """From (operation or None, source) for each slot."""

    def pick(slot, operation, source):
        return EDGES.index((2 + slot // 2, source)), options.index(operation) if operation else -1

    return Sample(
        {
            kind: np.array([pick(n, *each) for n, each in enumerate(cell)])
            for kind, cell in cells.items()
        }
    )


C, S, N = "sep_conv_3x3", "skip_connect", "none"
AWKWARD = {
    "normal": [(C, 1), (C, 1), (S, 2), (C, 2), (N, 0), (C, 3), (None, 4), (None, 0)],
    "reduce": [(S, 0), (C, 0), (C, 2), (S, 1), (S, 3), (S, 3), (C, 4), (N, 1)],
}


def samples(supernet):
    """Random ones, and in the DARTS space one with every awkward kind of pick."""
    rng, inputs = np.random.default_rng(0), sum(supernet.slots, ())
    for _ in range(12):
        yield Sample(
            {
                g.name: np.array(
                    [(rng.choice(r), rng.integers(-1, len(g.options))) for r in inputs]
                )
                for g in supernet.choices
            }
        )
    if isinstance(supernet, bd.Darts):
        yield darts_sample(supernet.choices[0].options, **AWKWARD)


def counted(supernet, sample):
    counts = {g.name: np.zeros((len(g.rows), len(g.options))) for g in supernet.choices}
    for name, picks in sample.picks.items():
        for row, option in picks:
            counts[name][row, option] += option >= 0
    return counts


def masks_of(supernet, weights, sample):
    chosen = {name: counts > 0 for name, counts in counted(supernet, sample).items()}
    masks = supernet.belonging_to(weights, chosen)
    return jax.tree.map(lambda mask, array: np.broadcast_to(mask, array.shape), masks, weights)


@functools.cache
def variables_of(space):
    supernet, rng = SUPERNETS[space].clone(form="plain"), np.random.default_rng(1)
    like = jax.eval_shape(supernet.init, KEY, IMAGES, next(samples(supernet)), MODE)
    weights = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), like["params"])
    return weights, jax.tree.map(lambda leaf: 1 + rng.random(leaf.shape), like["batch_stats"])


@functools.cache
def quickly_compiled_pass(supernet):
    options = {"xla_backend_optimization_level": 0}
    return jax.jit(supernet_pass(supernet, "all"), compiler_options=options)


def run(space, selection, form, weights=None, **settings):
    """The loss and its gradient."""
    initial, statistics = variables_of(space)
    run_pass = quickly_compiled_pass(SUPERNETS[space].clone(form=form, **settings))
    result = run_pass(weights or initial, selection, statistics, (IMAGES, LABELS))
    return jax.device_get((result.objective, result.weight_gradient))


@pytest.mark.parametrize("space", SPACES)
def test_a_sample_equals_the_mixture_of_its_counts(space, form, float64):
    for sample in samples(SUPERNETS[space]):
        expected = run(space, Mixture(counted(SUPERNETS[space], sample)), default_form())
        chex.assert_trees_all_close(run(space, sample, form), expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("space", SPACES)
def test_weights_that_were_not_picked_are_never_read_and_get_no_gradient(space, form, float64):
    weights, _ = variables_of(space)
    for sample in samples(SUPERNETS[space]):
        masks = masks_of(SUPERNETS[space], weights, sample)
        poisoned = jax.tree.map(lambda mask, array: np.where(mask, array, np.nan), masks, weights)
        loss, gradients = run(space, sample, form, poisoned)
        chex.assert_tree_all_finite((loss, gradients))
        chex.assert_trees_all_equal((loss, gradients), run(space, sample, form))
        for mask, gradient in zip(*map(jax.tree.leaves, (masks, gradients)), strict=True):
            assert not gradient[~mask].any()


@pytest.mark.parametrize("space", SPACES)
def test_the_weights_that_belong_to_some_options_are_those_that_they_train(space, float64):
    """Each row keeps a path open, so that no chosen operation is cut off from the loss."""
    supernet, (weights, _), rng = SUPERNETS[space], variables_of(space), np.random.default_rng(0)
    chosen = {g.name: rng.random((len(g.rows), len(g.options))) < 0.5 for g in supernet.choices}
    for rows in chosen.values():
        rows[~rows[:, 2:].any(1), -1] = True
    _, gradients = run(space, Mixture(jax.tree.map(np.float64, chosen)), default_form())
    masks = flatten_dict(supernet.belonging_to(weights, chosen))
    for path, gradient in flatten_dict(gradients).items():
        mask = np.asarray(masks[path]).ravel()
        np.testing.assert_array_equal(gradient.reshape(mask.size, -1).any(1), mask, str(path))


@pytest.mark.parametrize("space", SPACES)
def test_a_sampled_pass_returns_the_variables_that_a_mixture_makes(space):
    supernet = SUPERNETS[space].clone(form="plain", remat=True, mixed_precision=True)
    sample, (weights, statistics) = next(samples(supernet)), variables_of(space)
    made = jax.eval_shape(supernet.init, KEY, IMAGES, Mixture(counted(supernet, sample)), MODE)
    run_pass = supernet_pass(supernet, "all")
    found = jax.eval_shape(run_pass, weights, sample, statistics, (IMAGES, LABELS))
    chex.assert_trees_all_equal_shapes_and_dtypes(
        made, {"params": found.weight_gradient, "batch_stats": found.batch_stats}
    )


@pytest.mark.slow
@pytest.mark.parametrize("space", list(SUPERNETS)[:2])
def test_a_sample_can_use_the_running_statistics(space, float64):
    supernet, (weights, statistics) = SUPERNETS[space], variables_of(space)
    *_, sample = samples(supernet)
    run_pass = supernet_pass(supernet, "none", training=False)
    ours, expected = (
        run_pass(weights, selection, statistics, (IMAGES, LABELS))
        for selection in (sample, Mixture(counted(supernet, sample)))
    )
    chex.assert_trees_all_close(ours, expected)


@pytest.mark.slow
@pytest.mark.parametrize("space", list(SUPERNETS)[:2])
def test_remat_with_bfloat16_stays_near_the_ordinary_pass(space, form):
    *_, sample = samples(SUPERNETS[space])
    loss, gradients = run(space, sample, form, remat=True, mixed_precision=True)
    exact_loss, exact_gradients = run(space, sample, form)
    np.testing.assert_allclose(loss, exact_loss, rtol=0.05, atol=0.01)
    assert (
        optax.cosine_similarity(ravel_pytree(gradients)[0], ravel_pytree(exact_gradients)[0]) > 0.8
    )


def test_a_darts_sample_is_written_as_a_genotype_that_can_be_trained():
    genotype = bd.parse_genotype(bd.Darts().genotype_of(darts_sample(OPERATIONS, **AWKWARD)))
    for kind, cell in AWKWARD.items():
        assert list(getattr(genotype, kind)) == [(name or "none", source) for name, source in cell]
    network = DartsNetwork(3, 2, 3, "plain", genotype=genotype)
    (logits, _), _ = jax.eval_shape(network.init_with_output, KEY, IMAGES, MODE)
    assert logits.shape == (4, 3)


def test_a_nasbench201_sample_is_written_with_the_names_of_its_candidates():
    sample = Sample({"cell": np.column_stack([np.arange(6), [0, 1, 2, -1, 0, 2]])})
    assert SUPERNETS["nasbench201"].genotype_of(sample) == (
        "|nor_conv_3x3~0|+|none~0|dense~1|+|none~0|nor_conv_3x3~1|dense~2|"
    )
