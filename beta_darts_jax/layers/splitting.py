"""One batch on several devices.

The compiler partitions whatever reads the batch, so statistics, losses and gradients are those of
the whole batch, in a user's functions too.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

DATA = "data"
"""The mesh's axis along which batches are split."""


def batch_parts() -> int:
    """How many devices share a batch in the code that is being traced."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[DATA] if DATA in mesh.auto_axes else 1


def padded_to(size: int, batch: Any) -> tuple[jax.Array, jax.Array]:
    """Images and labels, filled up with copies that are labelled −1."""
    (images, labels), missing = batch, (0, size - len(batch[1]))
    images = jnp.pad(images, [missing, *[(0, 0)] * 3], mode="wrap")
    return images, jnp.pad(labels, missing, constant_values=-1)


def split_batch(batch: Any) -> Any:
    """Images and labels, filled up with padding until they divide evenly, and dealt out."""
    if batch_parts() == 1:
        return batch
    count = len(batch[1])
    whole = padded_to(count + -count % batch_parts(), batch)
    # Were the images drawn and padded in parts, those would have to move between devices.
    whole = jax.lax.with_sharding_constraint(whole, PartitionSpec())
    return jax.lax.with_sharding_constraint(whole, PartitionSpec(DATA))


def map_images(function: Callable[[jax.Array], jax.Array], images: jax.Array) -> jax.Array:
    """`function(images)`, for one that treats each image by itself, with the work dealt out."""
    if batch_parts() == 1:
        return function(images)
    results = function(split_batch((images, jnp.zeros(len(images), int)))[0])
    return jax.lax.with_sharding_constraint(results, PartitionSpec())[: len(images)]
