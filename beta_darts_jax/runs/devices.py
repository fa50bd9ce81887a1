"""The (runs, data) mesh, and the way of arrays to it and back."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from beta_darts_jax.config.shared import RunConfig
from beta_darts_jax.errors import UserError
from beta_darts_jax.layers.splitting import DATA
from beta_darts_jax.runs import hosts

RUNS = "runs"


def devices_for(config: RunConfig) -> tuple[Any, ...]:
    found = jax.devices()
    if config.devices and config.devices < len(found) and hosts.count() > 1:
        raise UserError(f"devices is {config.devices}, but several hosts use all {len(found)}.")
    return tuple(found[: config.devices])


def mesh_for(devices: Sequence[Any], runs: int) -> Mesh:
    """As few rows as give each run its own. A row's devices split its batches."""
    count = len(devices)
    rows = next(rows for rows in range(min(runs, count), count + 1) if count % rows == 0)
    return Mesh(np.reshape(devices, (rows, -1)), (RUNS, DATA))


def whole_rows(mesh: Mesh, runs: int) -> int:
    """`runs`, rounded up so that each row has as many."""
    return runs + -runs % mesh.shape[RUNS]


def by_run(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(RUNS))


def everywhere(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def place(tree: Any, sharding: NamedSharding) -> Any:
    """Arrays that every host holds whole, on the devices."""
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    # `device_put` would send each array to all hosts to compare them.
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), tree
    )


def fetch(tree: Any) -> Any:
    """Copies on the host, which leave the arrays free to be donated. Every host must ask."""
    sharding = jax.tree.leaves(tree)[0].sharding
    if not sharding.is_fully_addressable:
        tree = jax.jit(_unchanged, out_shardings=everywhere(sharding.mesh))(tree)
    return jax.tree.map(np.array, jax.device_get(tree))


def _unchanged(tree: Any) -> Any:
    return tree
