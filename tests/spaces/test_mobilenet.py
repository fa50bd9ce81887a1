"""The MobileNet space against its published sizes and a direct version."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from beta_darts_jax.choices import Mixture, Path, init_alpha, softmax_mixture
from beta_darts_jax.genotypes.mobilenet import MobileNetGenotype
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.mobilenet import MobileNet, MobileNetNetwork
from beta_darts_jax.spaces.network import Drops

KEY = jax.random.key(0)
STRIDES = {"1_1": 2, "2_1": 2, "3_1": 2, "5_1": 2}
SHORT = MobileNetGenotype((("mb3_5x5", "mb6_3x3", "skip"), *[("mb3_3x3",)] * 5))


def shapes_of(network, *selection):
    arguments = jnp.zeros((2, 32, 32, 3)), *selection, Mode(False, jnp.ones(2))
    return jax.eval_shape(network.clone(form="plain").init, KEY, *arguments)


def random_like(tree):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(0.3, size=leaf.shape), tree)


def count(variables):
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))


def conv(x, weights, activation=lambda x: x, stride=1):
    kernel, norm = weights["filters"], weights["norm"]
    y = jax.lax.conv_general_dilated(
        *(x, kernel, (stride, stride), [(len(kernel) // 2,) * 2] * 2),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )
    y = (y - y.mean((0, 1, 2))) / jnp.sqrt(y.var((0, 1, 2)) + 1e-3)
    return activation(y * norm["scale"] + norm["bias"])


def dense(x, weights):
    return x @ weights["kernel"] + weights["bias"]


def bottleneck(x, weights, activation, stride=1):
    x = conv(x, weights["widen"], activation) if "widen" in weights else x
    x = conv(x, weights["filter"], activation, stride)
    if "squeeze" in weights:
        squeezed = jax.nn.swish(dense(x.mean((1, 2)), weights["squeeze"]))
        x = x * jax.nn.sigmoid(dense(squeezed, weights["excite"]))[:, None, None]
    return conv(x, weights["narrow"])


def by_hand(weights, images, share, fixed=jax.nn.relu6, searched=jax.nn.relu6):
    """`share(layer, option)` scales each block."""
    with jax.numpy_rank_promotion("allow"):
        x = bottleneck(conv(images, weights["stem"], fixed, 2), weights["first"], fixed)
        for layer in sorted(name[6:] for name in weights if name.startswith("layer")):
            total = sum(
                share(layer, name[7:]) * bottleneck(x, own, searched, STRIDES.get(layer, 1))
                for name, own in weights[f"layer_{layer}"].items()
            )
            x = total if layer.endswith("_1") else x + total
        return dense(conv(x, weights["head"], fixed).mean((1, 2)), weights["classifier"])


def with_gradients(function, *arguments):
    def loss(*arguments):
        logits = function(*arguments)
        return jnp.sin(logits).sum(), logits

    return jax.jit(jax.grad(loss, tuple(range(len(arguments))), has_aux=True))(*arguments)


def test_the_supernet_has_its_published_size():
    supernet = MobileNet(classes=1000)
    assert [(len(g.rows), len(g.options)) for g in supernet.choices] == [(15, 7), (6, 6)]
    assert (
        count(shapes_of(supernet, softmax_mixture(init_alpha(KEY, supernet.choices)))) == 16_034_168
    )


@pytest.mark.parametrize(("squeeze_excite", "weights"), [(False, 4_882_184), (True, 5_547_124)])
def test_a_network_has_its_published_size(squeeze_excite, weights):
    (genotype,) = MobileNetGenotype.published().values()
    network = MobileNetNetwork(classes=1000, genotype=genotype, squeeze_excite=squeeze_excite)
    assert count(shapes_of(network)) == weights


def test_initial_weights_follow_the_fan_out():
    network = MobileNetNetwork(genotype=SHORT, form="plain")
    arguments = jnp.zeros((2, 32, 32, 3)), Mode(False, jnp.ones(2))
    weights = jax.jit(network.init)(KEY, *arguments)["params"]
    depthwise = weights["layer_6_1"]["option_mb3_3x3"]["filter"]["filters"]
    assert depthwise.std() == pytest.approx((2 / (9 * 576)) ** 0.5, rel=0.05)
    head = weights["head"]["filters"]
    assert (head.std(), np.abs(head).max() > 4 * head.std()) == (
        pytest.approx((2 / 1280) ** 0.5, rel=0.01),
        True,
    )
    assert not weights["classifier"]["bias"].any()


def test_a_mixture_and_a_path_at_an_odd_size(float64, on_cpu):
    supernet = MobileNet(channels=1, layers=2, candidates=("mb3_7x7", "skip"), form="tuned")
    images, mode = random_like(np.empty((3, 37, 37, 3))), Mode(True, jnp.ones(3))
    rows = random_like(init_alpha(KEY, supernet.choices))
    variables = random_like(shapes_of(supernet, Mixture(rows)))

    def ours(weights, rows, kind=Mixture):
        arguments = variables | {"params": weights}, images, kind(rows), mode
        return supernet.apply(*arguments, mutable="batch_stats")[0]

    def oracle(weights, rows):
        def share(layer, _):
            return rows["reshaping" if layer.endswith("_1") else "residual"][int(layer[0]) - 1, 0]

        return by_hand(weights, images, share)

    results = (with_gradients(f, variables["params"], rows) for f in (ours, oracle))
    chex.assert_trees_all_close(*results, rtol=1e-7, atol=1e-9)

    gates = {"residual": np.eye(2)[[0, 1, 1, 0, 1]], "reshaping": np.ones((6, 1))}
    results = (
        jax.jit(f)(variables["params"], gates) for f in (functools.partial(ours, kind=Path), oracle)
    )
    chex.assert_trees_all_close(*results, atol=1e-9)


def test_a_network_with_squeeze_and_excitation_and_stochastic_depth(float64, on_cpu):
    network = MobileNetNetwork(channels=2, genotype=SHORT, squeeze_excite=True, form="tuned")
    images, drops = random_like(np.empty((6, 32, 32, 3))), Drops(KEY, paths=0.8 * 2)
    variables = random_like(shapes_of(network))
    # The one residual block is the second of seven, after the fixed one.
    kept = drops.factors(0.8 * 2 * 2 / 8, 6, 7)[:, 1]
    assert 0 < np.count_nonzero(kept) < 6

    def ours(weights, network=network):
        arguments = variables | {"params": weights}, images, Mode(True, jnp.ones(6)), drops
        return network.apply(*arguments, mutable="batch_stats")[0].main

    def oracle(weights):
        def share(layer, _):
            return kept[:, None, None, None] if layer == "1_2" else 1

        return by_hand(weights, images, share, jax.nn.relu, jax.nn.swish)

    results = (with_gradients(function, variables["params"]) for function in (ours, oracle))
    chex.assert_trees_all_close(found := next(results), next(results), rtol=1e-7, atol=1e-9)
    plain = jax.jit(functools.partial(ours, network=network.clone(form="plain")))
    np.testing.assert_allclose(plain(variables["params"]), found[1], atol=1e-9)


def test_each_layer_keeps_its_strongest_option():
    alpha = {"residual": np.eye(7)[[6, 0, 5, 6, 2]], "reshaping": np.eye(6)[::-1]}
    assert MobileNetGenotype.parse(MobileNet(layers=2).derive(alpha)).stages == (
        *(("mb6_7x7", "skip"), ("mb3_7x7", "mb3_3x3"), ("mb6_5x5", "mb6_7x7")),
        *(("mb3_5x5", "skip"), ("mb6_3x3", "mb3_5x5"), ("mb3_3x3",)),
    )
