"""One random draw for all of a network's kernels. XLA takes a minute to compile one for each."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.flatten_util import ravel_pytree

FILTERS = "filters"


def draw_kernels(
    network: nn.Module,
    is_waiting: Callable[[tuple[str, ...]], bool] = lambda path: path[-1] == FILTERS,
    *,
    normal: bool = False,
) -> None:
    """Ends a network's initialisation: multiplies the spreads that its kernels hold by noise,
    which is uniform in ±1 or standard `normal`."""
    weights = flatten_dict(network.variables["params"])
    spreads = {path: each for path, each in weights.items() if is_waiting(path)}
    flat, unravel = ravel_pytree(spreads)
    draw = network.make_rng("params"), flat.shape, flat.dtype
    noise = unravel(jax.random.normal(*draw) if normal else jax.random.uniform(*draw, -1))
    for name, tree in unflatten_dict(weights | jax.tree.map(jnp.multiply, spreads, noise)).items():
        network.put_variable("params", name, tree)
