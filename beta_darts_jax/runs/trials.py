"""What each kind of a user's code computes on fixed inputs."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from beta_darts_jax.bilevel.hypergradients import Problem
from beta_darts_jax.choices import Mixture, Path, init_alpha, primary, softmax_mixture
from beta_darts_jax.config.functions import Probed
from beta_darts_jax.genotypes.spaces import Architecture
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.layers.operations import UserOperation
from beta_darts_jax.spaces.network import Network
from beta_darts_jax.spaces.passes import Pass, padded_mean
from beta_darts_jax.spaces.supernet import Supernet

_SCALES = (1e-3, 0.1, 1.0, 5.0)  # From α at the start of a search to α after a collapse.


class Fault(Exception):
    """The rest of a sentence about the function."""


def try_regularizer(function: Callable[..., Any], supernet: Supernet) -> Iterable[Any]:
    run = jax.jit(jax.value_and_grad(lambda alpha: _scalar(function(alpha))))
    return list(map(run, _alphas(supernet)))


def try_relaxation(function: Callable[..., Any], supernet: Supernet) -> Iterable[Any]:
    def loss(alpha: Any, temperature: jax.Array) -> jax.Array:
        selection = function(temperature)(jax.random.key(0), alpha)
        if not isinstance(selection, Mixture | Path):
            raise Fault(f"must give a Mixture, but gives {type(selection).__name__}")
        return _rugged(_like(alpha, selection.weights), 1.0 * isinstance(selection, Path))

    run = jax.jit(jax.value_and_grad(loss))
    return [run(alpha, temperature) for alpha in _alphas(supernet) for temperature in (0.5, 10.0)]


def try_perturbation(function: Callable[..., Any], supernet: Supernet) -> Iterable[Any]:
    @jax.jit
    def run(alpha: Any, epsilon: jax.Array) -> Any:
        arguments = softmax_mixture(alpha).weights, jax.value_and_grad(_rugged)
        return _like(alpha, function(epsilon)(jax.random.key(0), *arguments))

    return [run(alpha, epsilon) for alpha in _alphas(supernet) for epsilon in (0.03, 0.3)]


def try_hypergradient(function: Callable[..., Any], supernet: Supernet) -> Iterable[Any]:
    def level(rows: Any, phase: float, weights: Any, gradients: str) -> Pass:
        def loss(rows: Any, weights: Any) -> jax.Array:
            return _rugged(rows, phase + _rugged(weights))

        value, found = jax.value_and_grad(loss, (0, 1) if gradients == "all" else (0,))(
            rows, weights
        )
        return Pass(value, value, value, {}, *found)

    @jax.jit
    def run(rows: Any) -> Any:
        train, valid = (functools.partial(level, rows, phase) for phase in (0.0, 1.0))
        problem = Problem(train, valid, lambda gradient, _: optax.tree.scale(-0.01, gradient))
        return _like(rows, function(problem, {"weights": jnp.ones(3)}).selection_gradient)

    return list(map(run, _alphas(supernet)))


def try_loss(
    function: Callable[..., Any], supernet: Supernet, image_shape: tuple[int, ...]
) -> Iterable[Any]:
    def init() -> Any:
        mixture = softmax_mixture(init_alpha(jax.random.key(0), supernet.choices))
        arguments = jnp.zeros((2, *image_shape)), mixture, Mode(False, jnp.ones(2))
        return supernet.init(jax.random.key(0), *arguments)["params"]

    def loss(logits: jax.Array, weights: Any) -> jax.Array:
        return _scalar(
            function(logits, labels, weights, functools.partial(padded_mean, shares=shares))
        )

    count = 37  # The last is padding.
    labels, shares = (
        jnp.arange(count) % supernet.classes,
        (jnp.arange(count) < count - 1) / (count - 1),
    )
    inputs = np.empty((count, supernet.classes)), jax.eval_shape(init)
    run = jax.jit(jax.value_and_grad(loss, (0, 1)))
    for scale in _SCALES:
        logits, weights = _random_like(inputs, scale)
        value, (logit_gradient, weight_gradient) = run(logits, weights)
        if (np.abs(logit_gradient[-1]) > 0).any():
            raise Fault("counts padding; average over images with its fourth argument, `mean`")
        yield value, logit_gradient, summary(jax.tree.leaves(weight_gradient)).sum()


def try_operation(function: Callable[..., Any], channels: int, side: int) -> Iterable[Any]:
    """At the shapes of a cell space's three stages."""
    layer, mode = UserOperation(Probed(function, ""), "plain"), Mode(True, jnp.ones(2))
    for stage in range(3):
        x = _random_like(np.empty((2, side >> stage, side >> stage, channels << stage)), 1.0)
        variables = jax.jit(lambda x: layer.init(jax.random.key(0), x, mode))(x)
        initial = variables.get("params", {})

        def loss(x: jax.Array, weights: Any, variables: Any = variables) -> jax.Array:
            out, _ = layer.apply(variables | {"params": weights}, x, mode, mutable="batch_stats")
            return jnp.sin(out + 1).sum()

        yield jax.jit(jax.value_and_grad(loss, (0, 1)))(x, _random_like(initial, 0.3))
        yield _rough_sizes(initial)


def try_supernet(
    supernet: Supernet, kind: type[Architecture], image_shape: tuple[int, ...]
) -> Iterable[Any]:
    alpha = _random_like(_layout(supernet), 1.0)
    yield from _try_classifier(supernet, image_shape, softmax_mixture(alpha))
    options = [option for group in supernet.choices for option in group.options]
    genotype = supernet.derive(alpha)
    if not isinstance(genotype, str) or str(kind.parse(genotype, options)) != genotype:
        raise Fault(f"must derive the text of a genotype, but gives {genotype!r:.80}")
    yield np.array(list(f"{genotype} {options}".encode()))


def try_network(network: Network, image_shape: tuple[int, ...]) -> Iterable[Any]:
    return _try_classifier(network, image_shape)


def _try_classifier(module: Any, image_shape: tuple[int, ...], *selection: Any) -> Iterable[Any]:
    given = _random_like(np.empty((2, *image_shape)), 1.0), *selection, Mode(True, jnp.ones(2))
    variables = jax.jit(module.init)(jax.random.key(0), *given)
    run = jax.jit(functools.partial(module.apply, mutable="batch_stats"))
    found, _ = run(variables | {"params": _random_like(variables["params"], 0.3)}, *given)
    if (shape := (found if selection else found.main).shape) != (2, module.classes):
        raise Fault(f"must return logits of shape {(2, module.classes)}, but returns {shape}")
    return found, _rough_sizes(variables["params"])


def _rough_sizes(initial: Any) -> list[float]:
    """Initial weights are often float32, so only their rough size counts."""
    return [float(f"{np.abs(leaf).mean():.2g}") for leaf in jax.tree.leaves(initial)]


def _layout(supernet: Supernet) -> dict[str, np.ndarray]:
    return {each.name: np.empty((len(each.rows), len(each.options))) for each in supernet.choices}


def _alphas(supernet: Supernet) -> list[Any]:
    return [_random_like(primary(_layout(supernet), supernet.choices), scale) for scale in _SCALES]


def _rugged(rows: Any, phase: Any = 0.0) -> jax.Array:
    """A stand-in for a loss."""
    flat = ravel_pytree(rows)[0]
    return jnp.sin(3 * flat + jnp.arange(len(flat)) + phase).sum()


def _like(alpha: Any, rows: Any) -> Any:
    if (shapes := jax.tree.map(jnp.shape, rows)) != (wanted := jax.tree.map(jnp.shape, alpha)):
        raise Fault(f"must give rows of the shapes {wanted}, but gives {shapes!s:.80}")
    return rows


def _scalar(value: Any) -> jax.Array:
    if (shape := getattr(value, "shape", type(value).__name__)) != () and type(value) is not float:
        raise Fault(f"must return one number, but returns {shape}")
    return value


def _random_like(tree: Any, scale: float) -> Any:
    generator = np.random.RandomState(0)  # NumPy promises never to change this stream.
    return jax.tree.map(lambda leaf: scale * generator.standard_normal(leaf.shape), tree)


def summary(arrays: list[Any]) -> np.ndarray:
    """One number for each array, to which every entry contributes in its own way."""
    flat = [np.ravel(array) for array in arrays]
    return np.array([values @ np.cos(np.arange(values.size)) for values in flat])
