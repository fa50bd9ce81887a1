"""The fused branches and blends against definitions that share no code with them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from beta_darts_jax.layers.cpu.fused_branch import fused_blend, fused_branch, map_for
from beta_darts_jax.layers.pending import Pending
from beta_darts_jax.layers.windows import Window
from tests.layers.test_cpu_kernels import assert_same_values_and_gradients

pytestmark = pytest.mark.usefixtures("on_cpu")

ACTIVATIONS = {
    "identity": lambda z: z,
    "relu": lambda z: jnp.where(z > 0, z, 0),
    "relu6": lambda z: jnp.clip(z, 0, 6),
    "swish": lambda z: z / (1 + jnp.exp(-z)),
}


def draw_input(rng, shape):
    channels = shape[-1]
    moments = rng.random((2, channels)) + 0.5
    return 3 * rng.normal(size=shape), moments, *rng.normal(size=(2, channels))


def finished(activation, values, moments, scale, bias):
    with jax.numpy_rank_promotion("allow"):
        return ACTIVATIONS[activation](
            (values - moments[0]) / jnp.sqrt(moments[1] + 1e-3) * scale + bias
        )


def mapped(x, window, kernel):
    size, stride, margin = window.size, window.stride, window.size // 2
    if kernel is None:
        geometry = (
            (1, size, size, 1),
            (1, stride, stride, 1),
            [(0, 0), *[(margin,) * 2] * 2, (0, 0)],
        )
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, *geometry)
    return jax.lax.conv_general_dilated(
        *(x, kernel, (stride, stride), [(margin, margin)] * 2),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def joined(results):
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(results)])


@pytest.mark.parametrize(
    ("shape", "activation", "layers"),
    [
        ((3, 5, 6, 19), "relu", [(3, 1, 19, 5), (1, 1, 19, 21), (3, 1, None, None)]),
        ((5, 7, 6, 11), "relu6", [(7, 2, 1, 11), (2, 2, None, None)]),
        ((2, 1, 1, 3), "swish", [(5, 1, 1, 3)]),
        ((3, 18, 17, 130), "identity", [(1, 1, 130, 3), (1, 1, 130, 9)]),  # In two bands.
    ],
)
def test_a_branch(shape, activation, layers, float64):
    """The last image is padding. After ReLU, a pool meets many ties."""
    rng, real = np.random.default_rng(0), shape[0] - 1
    windows = [Window("convolution" if n else "max", k, stride=s) for k, s, n, _ in layers]
    kernels = [n and rng.normal(size=(k, k, n, out)) / 10 for k, _, n, out in layers]
    maps = tuple((map_for(w, k, shape[-1]), w) for w, k in zip(windows, kernels, strict=True))

    def ours(x, kernels):
        shares = (jnp.arange(shape[0]) < real).astype(float) / real
        return joined(fused_branch(maps, Pending(*x, activation, 1e-3), kernels, shares))

    def oracle(x, kernels):
        ys = [
            mapped(finished(activation, *x), *each) for each in zip(windows, kernels, strict=True)
        ]
        moments = [[f(y[:real], (0, 1, 2)) for f in (jnp.mean, jnp.var)] for y in ys]
        return joined(
            [(y, None if k is None else m) for y, m, k in zip(ys, moments, kernels, strict=True)]
        )

    assert_same_values_and_gradients(ours, oracle, (draw_input(rng, shape), kernels))


def test_a_blend_of_terms_that_cover_different_channels(float64):
    rng = np.random.default_rng(1)
    wide, narrow, plain = (
        draw_input(rng, (3, 2, 5, 23)),
        draw_input(rng, (3, 2, 5, 4)),
        rng.normal(size=(3, 2, 5, 9)),
    )

    def ours(weights, wide, narrow, plain):
        terms = [Pending(*wide, "swish", 1e-3), Pending(*narrow, "relu6", 1e-3), Pending(plain)]
        return fused_blend((0, 3, 5), terms, weights)

    def oracle(weights, wide, narrow, plain):
        out = weights[0] * finished("swish", *wide)
        out = out.at[..., 3:7].add(weights[1] * finished("relu6", *narrow))
        return out.at[..., 5:14].add(weights[2] * plain)

    assert_same_values_and_gradients(ours, oracle, (rng.normal(size=3), wide, narrow, plain))


def test_swish_is_exact_to_float32_over_its_whole_range():
    z = np.concatenate([np.linspace(-30, 30, 4001), [-1e30, -200, 200, 1e30]]).astype(np.float32)
    out = fused_blend((0,), [Pending(z.reshape(1, 1, -1, 1), activation="swish")], jnp.ones(1))
    expected = z / (1 + np.exp(-z.clip(-80, 80).astype(float)))
    np.testing.assert_allclose(out.ravel(), expected, rtol=5e-6, atol=1e-30)
