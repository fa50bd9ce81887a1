"""The kernels against definitions that share no code with them, differentiated by JAX."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from beta_darts_jax.layers.cpu import conv_3x3, fused_edge, handler, launching

pytestmark = pytest.mark.usefixtures("on_cpu")


def windows(x, size):
    margin, (_, height, width, _) = size // 2, x.shape
    padded = jnp.pad(x, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    places = itertools.product(range(size), repeat=2)
    return jnp.stack([padded[:, i : i + height, j : j + width] for i, j in places])


def convolution(x, kernel):
    taps = kernel.reshape(-1, *kernel.shape[2:])
    return jnp.einsum("tnhwi,tio->nhwo", windows(x, len(kernel)), taps)


def edge(x, kernels, weights, count):
    out = weights[2] * x + weights[3] * windows(x, 3).sum(0) / windows(jnp.ones_like(x), 3).sum(0)
    for weight, kernel in zip(weights[:2], kernels, strict=True):
        z = convolution(jax.nn.relu(x), kernel)
        mean, variance = (f(z[:count], (0, 1, 2), keepdims=True) for f in (jnp.mean, jnp.var))
        out += weight * (z - mean) / jnp.sqrt(variance + 1e-5)
    return out


def assert_same_values_and_gradients(ours, oracle, arguments, tolerance=1e-9):
    def evaluate(function):
        def loss(*arguments):
            out = function(*arguments)
            return jnp.sin(out).sum(), out

        everything = jax.grad(loss, tuple(range(len(arguments))), has_aux=True)(*arguments)
        return everything, jax.grad(loss, has_aux=True)(*arguments)[0]

    results = (jax.jit(evaluate, static_argnums=0)(function) for function in (ours, oracle))
    chex.assert_trees_all_close(*results, rtol=tolerance, atol=tolerance)


def check_edge(shape, count, tolerance=1e-9, offset=0.0):
    rng, channels = np.random.default_rng(sum(shape)), shape[-1]
    kernels = tuple(jnp.asarray(rng.normal(size=(k, k, channels, channels))) for k in (1, 3))
    arguments = jnp.asarray(rng.normal(offset, size=shape)), kernels, jnp.asarray(rng.random(4))
    shares = (jnp.arange(shape[0]) < count) / count
    assert_same_values_and_gradients(
        lambda *a: fused_edge.fused_edge(*a, shares.astype(float))[0],
        lambda *a: edge(*a, count),
        arguments,
        tolerance,
    )


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((1, 2, 2, 1), 1),
        ((5, 7, 9, 3), 4),
        ((37, 4, 8, 17), 30),
        ((3, 24, 28, 2), 3),
        ((2, 3, 3, 101), 2),
    ],
)
def test_fused_edge(shape, count, float64):
    check_edge(shape, count)


@pytest.mark.parametrize("offset", [0.0, 100.0])
def test_fused_edge_in_float32_even_with_a_large_mean(offset):
    check_edge((6, 8, 8, 16), 6, tolerance=5e-2 if offset else 2e-3, offset=offset)


@pytest.mark.parametrize(("parts", "dropped"), [(1, "avx512"), (7, "avx")])
def test_other_core_counts_and_vector_widths(monkeypatch, float64, parts, dropped):
    _, features = launching._processor()
    fewer = re.sub(rf"\+({dropped})", r"-\1", features)
    monkeypatch.setattr(launching, "_processor", lambda: ("generic", fewer))
    for name, module in list(sys.modules.items()):
        if name.startswith("beta_darts_jax.layers.cpu") and hasattr(module, "PARTS"):
            monkeypatch.setattr(module, "PARTS", parts)
    check_edge((5, 6, 4 + parts, 19), 5)  # No other test has this shape, so it is compiled afresh.


@pytest.mark.parametrize(
    ("shape", "outputs", "stride"),
    [((3, 6, 10, 3), 5, 1), ((19, 4, 12, 5), 18, 2), ((2, 2, 2, 1), 2, 2)],
)
def test_conv_3x3(shape, outputs, stride, float64):
    rng = np.random.default_rng(0)
    assert_same_values_and_gradients(
        lambda x, kernel: conv_3x3.conv_3x3(x, kernel, stride),
        lambda x, kernel: convolution(x, kernel)[:, ::stride, ::stride],
        (rng.normal(size=shape), rng.normal(size=(3, 3, shape[-1], outputs))),
    )


def test_one_trace_serves_gradients_with_and_without_the_kernels():
    rng = np.random.default_rng(0)
    x, k1, k3 = (rng.normal(size=shape) for shape in [(2, 4, 4, 2), (1, 1, 2, 2), (3, 3, 2, 2)])

    @jax.jit
    def loss(x, kernels, last):
        out, _ = fused_edge.fused_edge(x, kernels, jnp.ones(4), jnp.full(2, 0.5))
        return jnp.sin(conv_3x3.conv_3x3(out, last, 1)).sum()

    first = jax.grad(loss, (1, 2))(x, (k1, k3), k3)
    jax.grad(loss)(x, (k1, k3), k3)
    again = jax.grad(loss, (0, 1, 2))(x, (k1, k3), k3)
    chex.assert_trees_all_close(again[1:], first, rtol=1e-5)


def test_a_damaged_cached_kernel_is_rebuilt(empty_home):
    script = (
        "import numpy as np; from beta_darts_jax.layers.cpu.conv_3x3 import conv_3x3;"
        "print(conv_3x3(np.ones((3, 4, 4, 1), 'f'), np.ones((3, 3, 1, 1), 'f'), 1).sum())"
    )
    settings = {"JAX_COMPILATION_CACHE_DIR": str(empty_home / "xla"), "JAX_PLATFORMS": "cpu"}
    for _ in range(2):
        output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)
        assert float(output) == pytest.approx(300)
        (kernel,) = (empty_home / "kernels").iterdir()
        kernel.write_bytes(kernel.read_bytes()[:100])


def test_field_positions_match_the_installed_header():
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    header = re.sub(r"//.*", "", header).replace("_XLA_FFI_API_STRUCT_FIELD(XLA_FFI_", "void* ")

    def positions(name):
        body = re.search(rf"struct XLA_FFI_{name} {{(.*?)}}", header, re.DOTALL)[1]
        found, offset = {}, 0
        for declaration in map(str.strip, body.split(";")[:-1]):
            kind, *_, field = re.findall(r"\w+", declaration)
            if "*" not in declaration and f"struct {kind} {{" in header:
                inner, size = positions(kind.removeprefix("XLA_FFI_"))
                found |= {field: inner[field] + offset} if field in inner else {}
                found |= {"version": inner["major_version"] + offset} if "Version" in kind else {}
            else:
                size = 0.5 if kind == "int" else 1
                found[field] = offset
            offset += size
        return found, offset

    for name, fields in handler.WORDS.items():
        assert fields.items() <= positions(name)[0].items()
    assert f"#define XLA_FFI_API_MAJOR {handler.API_VERSION[0]}" in header
