"""`any_conv` against JAX's own convolution and its derivatives."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from beta_darts_jax.layers.cpu import any_conv

pytestmark = pytest.mark.usefixtures("float64", "on_cpu")


def derivatives(function, *arguments):
    """The value, the gradients, and the gradients of the gradients' size."""

    def first(arguments):
        return jax.grad(lambda arguments: jnp.sin(function(*arguments)).sum())(arguments)

    def size(arguments):
        found = first(arguments)
        return sum(jnp.square(leaf).sum() for leaf in jax.tree.leaves(found)), found

    return function(*arguments), jax.grad(size, has_aux=True)(arguments)


def assert_same_derivatives(ours, theirs, *arguments):
    both = jax.jit(lambda *a: (derivatives(ours, *a), derivatives(theirs, *a)))(*arguments)
    chex.assert_trees_all_close(*both, rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_random_geometries(seed):
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high + 1, 2).tolist())

    (inputs, outputs), groups = pair(1, 3), 1 + seed % 3
    geometry = {
        "window_strides": pair(1, 3),
        "padding": (pair(-1, 3), pair(-1, 3)),
        "lhs_dilation": pair(1, 2),
        "rhs_dilation": pair(1, 2),
        "feature_group_count": groups,
    }
    layouts = "NHWC", "HWIO", "NHWC"
    assert_same_derivatives(
        lambda x, k: any_conv.any_conv(x, k, any_conv.Geometry(**geometry)),
        lambda x, k: jax.lax.conv_general_dilated(x, k, dimension_numbers=layouts, **geometry),
        rng.normal(size=(2, *pair(9, 11), groups * inputs)),
        rng.normal(size=(*pair(1, 4), inputs, groups * outputs)),
    )


@pytest.mark.parametrize(
    ("layer", "is_taken_over"),
    [
        (nn.Conv(3, (2, 3), strides=2), True),
        (nn.Conv(4, (3, 3), kernel_dilation=2, feature_group_count=4, use_bias=False), True),
        (nn.Conv(2, (3, 1), padding=[(2, 0), 1], input_dilation=(2, 1)), True),
        (nn.Conv(2, (3, 3), padding="CIRCULAR", feature_group_count=2), True),
        (nn.Conv(2, (3,)), False),
    ],
    ids=["same", "depthwise", "explicit", "circular", "one-dimensional"],
)
def test_intercepted_flax_layers_compute_the_same(layer, is_taken_over, monkeypatch):
    rng, calls, original = np.random.default_rng(0), [], any_conv.any_conv
    monkeypatch.setattr(any_conv, "any_conv", lambda *a: calls.append(a) or original(*a))
    x = rng.normal(size=(2, 5, 6, 4))
    shapes = jax.eval_shape(layer.init, jax.random.key(0), x)
    variables = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), shapes)

    def intercepted(variables, x):
        with nn.intercept_methods(any_conv.intercept_flax_conv):
            return layer.apply(variables, x)

    assert_same_derivatives(intercepted, layer.apply, variables, x)
    assert bool(calls) == is_taken_over
    assert layer.conv_general_dilated is None
