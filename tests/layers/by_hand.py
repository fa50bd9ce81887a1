"""NAS-Bench-201's layers from their definitions, sharing no code with the library.

They run in NumPy, which needs no compiling, unless they are given JAX's arrays.
"""

import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


def numpy_for(x):
    return jnp if isinstance(x, jax.Array) else np


def windows(x, size):
    margin, (_, height, width, _) = size // 2, x.shape
    padded = numpy_for(x).pad(x, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    places = itertools.product(range(size), repeat=2)
    return numpy_for(x).stack([padded[:, i : i + height, j : j + width] for i, j in places])


def convolve(x, kernel):
    taps = kernel.reshape(-1, *kernel.shape[2:])
    return numpy_for(x).einsum("tnhwi,tio->nhwo", windows(x, len(kernel)), taps)


def normalize(z, running, training=True):
    """Returns the result and the new running statistics."""
    if training:
        mean, variance = z.mean((0, 1, 2)), z.var((0, 1, 2))
        running = 0.9 * running + 0.1 * numpy_for(z).stack([mean, z.var((0, 1, 2), ddof=1)])
    else:
        mean, variance = running
    return (z - mean[None, None, None]) / (variance[None, None, None] + 1e-5) ** 0.5, running


def squashed_conv(x, normalize):
    """A user's operation."""
    return normalize(nn.Conv(x.shape[-1], (3, 3), use_bias=False)(jnp.tanh(x)))


def operations(x, params, stats, training=True):
    """Each candidate's output, and the running statistics if all of them run."""
    outputs, updated = [0 * x, x], {}
    for name in ("nor_conv_1x1", "nor_conv_3x3"):
        z = convolve(x * (x > 0), params[name]["conv"]["kernel"])
        out, running = normalize(z, stats[name]["norm"]["running"], training)
        outputs.append(out)
        updated[name] = {"norm": {"running": running}}
    outputs.append(windows(x, 3).sum(0) / windows(np.ones(x.shape), 3).sum(0))
    if "own_0" in params:
        z = convolve(numpy_for(x).tanh(x), params["own_0"]["Conv_0"]["kernel"])
        out, running = normalize(z, stats["own_0"]["BatchNorm_0"]["running"], training)
        outputs.append(out)
        updated["own_0"] = {"BatchNorm_0": {"running": running}}
    return numpy_for(x).stack(outputs), updated


def mixed_edge(x, weights, params, stats, training=True):
    outputs, updated = operations(x, params, stats, training)
    return numpy_for(x).tensordot(weights, outputs, 1), updated


def path_edge(x, gates, chosen, params, stats, training=True):
    """The open gate scales its operation, and the closed ones are added as they are."""
    outputs, updated = operations(x, params, stats, training)
    index = {"nor_conv_1x1": 2, "nor_conv_3x3": 3, "own_0": 5}
    kept = {
        name: jax.tree.map(
            lambda new, old, name=name: numpy_for(x).where(chosen == index[name], new, old),
            new,
            stats[name],
        )
        for name, new in updated.items()
    }
    return gates[chosen] * outputs[chosen] + gates.sum() - gates[chosen], kept


def random_variables(module, *arguments):
    """Weights and running statistics, none of them at its initial value."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: module.clone(form="plain").init(jax.random.key(0), *arguments))
    return (
        jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), shapes["params"]),
        jax.tree.map(lambda leaf: rng.uniform(0.5, 2, leaf.shape), shapes["batch_stats"]),
    )
