"""The stand-alone networks."""

import dataclasses
import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

import beta_darts_jax as bd
from beta_darts_jax.choices import Mixture
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.genotypes.darts import PUBLISHED, Genotype
from beta_darts_jax.genotypes.nasbench201 import OPERATIONS, Cell
from beta_darts_jax.genotypes.sizes import Scale
from beta_darts_jax.genotypes.spaces import parse_genotype
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.repetition import Repeated
from beta_darts_jax.spaces import nasbench201
from beta_darts_jax.spaces.darts_network import DartsNetwork, FixedCell, _two_windows
from beta_darts_jax.spaces.nasbench201 import NasBench201Network
from beta_darts_jax.spaces.network import Drops

KEY, MODE = jax.random.key(0), Mode(True, np.ones(2))
EVERY_OPERATION = Cell((*OPERATIONS, "nor_conv_3x3"))
ONE_NODE = Genotype(
    (("skip_connect", 0), ("avg_pool_3x3", 1)), (1, 2), (("skip_connect", 0), ("none", 0)), (2,)
)
SIZES = {  # Parameters for CIFAR-10 and for ImageNet.
    "DARTS_V1": (3_169_414, 4_510_432),
    "DARTS_V2": (3_349_342, 4_718_752),
    "P-DARTS": (3_433_798, 4_944_352),
    "PC-DARTS-CIFAR": (3_634_678, 5_270_560),
    "PC-DARTS-ImageNet": (3_721_510, 5_342_464),
    "CNAS": (3_695_374, 5_318_368),
}


def shapes(genotype, scale, **settings):
    names = "classes", "channels", "layers", "stem", "stem_stride"
    sizes = {name: getattr(scale, name) for name in names}
    network = SPACES[genotype.space].load("network")(
        genotype=genotype, form="plain", **sizes, **settings
    )
    images = jax.ShapeDtypeStruct(
        (2, scale.image_size, scale.image_size, scale.image_channels), "f"
    )
    return jax.eval_shape(network.init_with_output, KEY, images, MODE)


def test_a_cell_without_weights_is_still_applied():
    x = np.random.default_rng(0).normal(size=(2, 8, 8, 3)).astype("f")
    cell = parse_genotype("|none~0|+|none~0|none~1|+|avg_pool_3x3~0|none~1|none~2|")
    stage = Repeated(functools.partial(nasbench201.FixedCell, "plain", (), cell), 3)
    expected = x
    for _ in range(3):
        expected = nn.avg_pool(expected, (3, 3), padding="SAME", count_include_pad=False)
    found, _ = stage.apply(stage.init(KEY, x, MODE), x, MODE, mutable="batch_stats")
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_benchmark_network_has_the_same_gradient_in_both_forms(float64, on_cpu):
    images, mode = jax.random.normal(KEY, (3, 12, 12, 1)), Mode(True, jnp.array([1.0, 1.0, 0.0]))
    network = NasBench201Network(genotype=EVERY_OPERATION, channels=3, layers=1, form="plain")
    variables = jax.jit(network.init)(KEY, images, mode)

    def loss(weights, form):
        own = variables | {"params": weights}
        logits, updated = network.clone(form=form).apply(own, images, mode, mutable="batch_stats")
        return jnp.square(logits.main[:2]).sum(), updated

    gradient = jax.jit(jax.grad(loss, has_aux=True), static_argnums=1)
    plain, tuned = (gradient(variables["params"], form) for form in ("plain", "tuned"))
    chex.assert_trees_all_close(tuned, plain, atol=1e-9)


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def random_variables(module, *arguments):
    like = jax.eval_shape(module.clone(form="plain").init, KEY, *arguments)
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(leaf.dtype), like)


@pytest.mark.parametrize(
    "name", [n if n == "DARTS_V2" else pytest.param(n, marks=pytest.mark.slow) for n in SIZES]
)
def test_published_networks_have_their_exact_sizes(name):
    for scale, expected in zip(Genotype.scales.values(), SIZES[name], strict=True):
        assert count(shapes(PUBLISHED[name], scale)[1]["params"]) == expected


@pytest.mark.parametrize(
    ("genotype", "scale"),
    [
        (EVERY_OPERATION, Scale(16, 5, 10, 32)),
        (EVERY_OPERATION, Scale(3, 2, 7, 12, 1)),
        (ONE_NODE, Scale(5, 1, 100, 28, 1)),
        (EVERY_OPERATION, Scale(3, 1, 2, 100, 1, stem_stride=4)),
        (ONE_NODE, Scale(4, 3, 2, 64, stem_stride=2)),
        (PUBLISHED["CNAS"], Scale(6, 4, 3, 100, 3, "imagenet")),
    ],
)
def test_the_reported_size_is_that_of_the_network(genotype, scale):
    assert count(shapes(genotype, scale)[1]["params"]) == genotype.size(scale).parameters


@pytest.mark.parametrize(("side", "stride"), [(8, 3), (7, 2)])
def test_the_auxiliary_pool_is_the_papers_at_their_sides(side, stride):
    expected = np.zeros((2, side))
    expected[0, :5] = expected[1, stride : stride + 5] = 1 / 5
    np.testing.assert_allclose(_two_windows(side), expected)


@pytest.mark.parametrize(("side", "stem"), [(32, "cifar"), (12, "cifar"), (8, "imagenet")])
def test_the_auxiliary_head_has_one_size_for_all_images(side, stem):
    logits, variables = shapes(ONE_NODE, Scale(4, 3, 10, side, 3, stem), auxiliary_head=True)
    second_norm = 2 * 768 * (stem == "cifar")
    expected = 16 * 128 + 2 * 128 + 4 * 128 * 768 + second_norm + 769 * 10
    assert count(variables["params"]["auxiliary"]) == expected
    assert logits.auxiliary.shape == logits.main.shape == (2, 10)


def test_drop_path_spares_only_a_true_identity(float64):
    inputs = tuple(np.random.default_rng(0).normal(size=(2, 2, 4, 4, 2)))
    factors = np.array([[0.0, 2.0], [0.0, 2.0]])

    def outputs(reduces):
        cell = FixedCell(4, reduces, "plain", (), genotype=ONE_NODE)
        variables = random_variables(cell, inputs, MODE, None)
        run = jax.jit(lambda f: cell.apply(variables, inputs, MODE, f, mutable=True)[0][..., -4:])
        return run(factors), run(None), run(0 * factors)

    dropped, whole, identity = outputs(reduces=False)
    assert np.abs(identity).min() > 0
    np.testing.assert_allclose(dropped[0], identity[0])
    np.testing.assert_allclose(dropped[1], 2 * whole[1] - identity[1], atol=1e-5)
    dropped, whole, _ = outputs(reduces=True)
    np.testing.assert_allclose(dropped, [0 * whole[0], 2 * whole[1]], atol=1e-6)


def test_drop_path_keeps_the_mean():
    factors = np.asarray(Drops(KEY).factors(0.2, 100, 100))
    assert set(factors.ravel()) == {0, 1.25}
    assert factors.mean() == pytest.approx(1, abs=0.02)


def test_a_benchmark_network_is_the_supernet_with_one_hot_weights(float64):
    sizes, images = {"channels": 2, "layers": 1}, np.random.default_rng(0).normal(size=(2, 8, 8, 3))
    supernet = bd.NasBench201(form="plain", **sizes)
    mixture = Mixture({"cell": jnp.eye(5)[np.array([0, 1, 2, 3, 4, 3])]})
    theirs = random_variables(supernet, images, mixture, MODE)
    network = NasBench201Network(genotype=EVERY_OPERATION, **sizes)
    ours = random_variables(network, images, MODE)

    weights, given = flatten_dict(ours["params"]), flatten_dict(theirs["params"])
    for path, leaf in weights.items():
        if path in given:
            weights[path] = given[path]
        elif path[-1] == "kernel":
            size = leaf.shape[1]
            weights[path] = given[*path[:2], f"nor_conv_{size}x{size}", "conv", "kernel"]
        else:
            weights[path] = np.full(leaf.shape, float(path[-1] == "scale"))
    ours["params"] = unflatten_dict(weights)
    expected = jax.jit(lambda: supernet.apply(theirs, images, mixture, MODE, mutable=True)[0])()
    found = jax.jit(lambda: network.apply(ours, images, MODE, mutable=True)[0].main)()
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    "network",
    [
        NasBench201Network(channels=4, layers=1, genotype=EVERY_OPERATION),
        DartsNetwork(channels=4, layers=3, genotype=ONE_NODE, auxiliary_head=True),
    ],
    ids=["nasbench201", "darts"],
)
def test_remat_changes_nothing_and_bfloat16_little(network, form):
    images = np.random.default_rng(0).normal(size=(2, 16, 16, 3))
    variables = random_variables(network, images, MODE)

    def run(**changes):
        def loss(weights):
            changed = dataclasses.replace(network, form=form, **changes)
            logits, new = changed.apply(
                variables | {"params": weights}, images, MODE, mutable="batch_stats"
            )
            return jnp.square(logits.main).mean(), (logits.main, new)

        return jax.jit(jax.grad(loss, has_aux=True))(variables["params"])

    exact, rounded = run(), run(mixed_precision=True)
    chex.assert_trees_all_close(run(remat=True), exact, rtol=1e-3, atol=1e-3)
    chex.assert_trees_all_equal_dtypes(rounded, exact)
    error = np.linalg.norm(rounded[1][0] - exact[1][0]) / np.linalg.norm(exact[1][0])
    assert 1e-5 < error < 0.05
