"""The dominant eigenvalue of the validation loss's Hessian in α (Zela et al., 2020)."""

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from beta_darts_jax.bilevel.step import SearchState
from beta_darts_jax.choices import softmax_mixture
from beta_darts_jax.layers.backend import twice_differentiable
from beta_darts_jax.spaces.passes import Batch, supernet_pass
from beta_darts_jax.spaces.supernet import Supernet


def dominant_eigenvalue(
    supernet: Supernet, state: SearchState, batch: Batch, auxiliary_skip: ArrayLike = 0.0
) -> jax.Array:
    """The largest signed eigenvalue for the cross-entropy at softmax(α), with batch statistics.

    The dense matrix costs one Hessian-vector product for each entry of α. Of a batch that is
    taken in parts, only the first counts.
    """
    images, labels = (jnp.asarray(each)[: supernet.micro_batch_size or None] for each in batch)
    smooth = supernet.clone(form=twice_differentiable(supernet.form))
    run = supernet_pass(smooth, "none", differentiable=True)
    flat, unravel = ravel_pytree(state.alpha)

    def loss(flat: jax.Array) -> jax.Array:
        mixture = softmax_mixture(unravel(flat))._replace(auxiliary_skip=auxiliary_skip)
        return run(state.weights, mixture, state.batch_stats, (images, labels)).cross_entropy

    _, times_hessian = jax.vjp(jax.grad(loss), flat)
    (hessian,) = jax.lax.map(times_hessian, jnp.eye(len(flat)))
    return jnp.linalg.eigvalsh(hessian)[-1]
