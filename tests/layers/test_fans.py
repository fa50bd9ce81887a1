"""The fan's kernels against its plain form, which the parity tests tie to PyTorch."""

import re
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from beta_darts_jax.genotypes.darts import OPERATIONS
from beta_darts_jax.layers.cpu import launching
from beta_darts_jax.layers.cpu.patterns import pixels
from beta_darts_jax.layers.fans import Fan
from beta_darts_jax.layers.normalization import Mode

pytestmark = pytest.mark.usefixtures("on_cpu")
ALL = OPERATIONS[1:]
STRIDED = tuple(name for name in ALL if name != "skip_connect")


def both_forms(operations, shape, *, training=True, is_path=False, dtype=float, **settings):
    """Each form's outputs, new statistics and gradients. The last image is padding."""
    rng, edges = np.random.default_rng(0), settings.get("edges", 1)
    x = jnp.asarray(rng.normal(size=shape).round(1), dtype)  # Rounding makes equal maxima.
    mode = Mode(training, (jnp.arange(shape[0]) < shape[0] - 1).astype(float))
    weights = jnp.asarray(rng.random((edges, len(operations))), float)
    runs = weights == weights.max(1, keepdims=True) if is_path else None
    like = jax.eval_shape(Fan(operations, "plain", **settings).init, jax.random.key(0), x, mode)
    params = jax.tree.map(
        lambda a: rng.normal(size=a.shape).astype(a.dtype), like.get("params", {})
    )
    stats = jax.tree.map(lambda a: 1 + rng.random(a.shape, a.dtype), like.get("batch_stats", {}))

    def loss(x, params, weights, form):
        outs, new = Fan(operations, form, **settings).apply(
            {"params": params, "batch_stats": stats}, x, mode, weights, runs, mutable="batch_stats"
        )
        out = jnp.stack(outs)
        assert out.dtype == x.dtype
        return jnp.sin(out[:, :-1].astype(float)).sum(), (out, new)

    run = jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True), static_argnums=3)
    return [run(x, params, weights, form) for form in ("tuned", "plain")]


@pytest.mark.parametrize(
    ("operations", "shape", "settings"),
    [
        (ALL, (4, 5, 11, 3), {"edges": 3, "searching": True}),
        (ALL, (4, 5, 11, 3), {"edges": 4, "searching": True, "is_path": True}),
        (ALL, (4, 5, 11, 3), {"edges": 2, "searching": True, "training": False}),
        (STRIDED, (3, 7, 18, 19), {"edges": 2, "stride": 2, "searching": True}),
        (("max_pool_3x3", "sep_conv_3x3"), (2, 1, 2, 1), {"stride": 2}),
        (("conv_1x1",), (3, 16, 32, 70), {"outputs": 5}),
        (("factorized_reduce",), (3, 5, 4, 3), {"outputs": 6, "edges": 2, "searching": True}),
    ],
)
def test_the_forms_agree(operations, shape, settings, float64):
    chex.assert_trees_all_close(*both_forms(operations, shape, **settings), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(("parts", "dropped"), [(1, "avx512"), (7, "avx")])
def test_other_core_counts_and_vector_widths(monkeypatch, float64, parts, dropped):
    fewer = re.sub(rf"\+({dropped})", r"-\1", launching._processor()[1])
    monkeypatch.setattr(launching, "_processor", lambda: ("generic", fewer))
    for name, module in list(sys.modules.items()):
        if name.startswith("beta_darts_jax.layers.cpu") and hasattr(module, "PARTS"):
            monkeypatch.setattr(module, "PARTS", parts)
    results = both_forms(("sep_conv_5x5",), (5, 6, 4 + parts, 9), edges=2, searching=True)
    chex.assert_trees_all_close(*results, rtol=1e-8, atol=1e-8)


def test_bfloat16_stays_near_float32_and_leaves_the_rest_in_float32():
    arguments = ("avg_pool_3x3", "sep_conv_3x3"), (5, 8, 8, 11)
    exact = both_forms(*arguments)[1]
    for rounded in both_forms(*arguments, dtype=jnp.bfloat16):
        (_, *gradients), (_, statistics) = rounded
        assert {leaf.dtype.name for leaf in jax.tree.leaves((gradients, statistics))} == {"float32"}
        for ours, theirs in zip(*map(jax.tree.leaves, (rounded, exact)), strict=True):
            assert np.linalg.norm(ours.astype(float) - theirs) < 0.15 * np.linalg.norm(theirs)


def test_kernels_round_to_bfloat16_as_xla_does():
    def copy(part, source, out):
        for at in pixels(part, source):
            out[at] = source[at]

    bits = np.random.default_rng(0).integers(2**31 - 2**24, size=(2, 40, 37), dtype=np.uint32)
    bits[0] = bits[0] & 0xFFFF0000 | 0x80008000  # Negative, and exactly between two neighbours.
    values = bits.view(np.float32)
    out = jax.ShapeDtypeStruct(values.shape, jnp.bfloat16)
    (rounded,) = launching.launch(copy, [jnp.asarray(values)], [out])
    np.testing.assert_array_equal(np.asarray(rounded), values.astype(jnp.bfloat16))
