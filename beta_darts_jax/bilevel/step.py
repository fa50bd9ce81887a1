"""The bi-level step (Ye et al., 2023, Algorithm 2): pure, and written for one run."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from beta_darts_jax.bilevel.hypergradients import Hypergradient, Problem, first_order
from beta_darts_jax.bilevel.perturbations import Beta, Perturbation
from beta_darts_jax.bilevel.regularizers import beta_decay
from beta_darts_jax.bilevel.relaxations import Relaxation
from beta_darts_jax.choices import (
    Alpha,
    Mixture,
    Path,
    Selection,
    init_alpha,
    primary,
    softmax_mixture,
)
from beta_darts_jax.errors import UserError
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.passes import Batch, Pass, WeightLoss, supernet_pass
from beta_darts_jax.spaces.supernet import Supernet


class SearchState(NamedTuple):
    weights: optax.Params
    alpha: Alpha
    batch_stats: chex.ArrayTree
    weight_opt: optax.OptState
    alpha_opt: optax.OptState


class StepInfo(NamedTuple):
    """Cross-entropies (without flooding or regulariser) and top-1 shares of the two batches."""

    train_loss: jax.Array
    train_accuracy: jax.Array
    gradient_norm: jax.Array
    """Over w and any mixing weights, before clipping."""
    valid_loss: jax.Array
    """NaN, like the accuracy, if α was not trained."""
    valid_accuracy: jax.Array


class Search(NamedTuple):
    init: Callable[[jax.Array, ArrayLike], SearchState]
    """`init(key, images)`; only the shape of `images` matters."""
    step: Callable[..., tuple[SearchState, StepInfo]]
    """`step(state, train, valid, strength=0.0, key=None, train_alpha=True)`; `strength` is λ."""


def bilevel_search(
    supernet: Supernet,
    weight_optimizer: optax.GradientTransformation,
    alpha_optimizer: optax.GradientTransformation,
    regularizer: Callable[[Alpha], jax.Array] = beta_decay,
    *,
    relaxation: Relaxation | None = None,
    perturbation: Perturbation | None = None,
    hypergradient: Hypergradient = first_order,
    weight_loss: WeightLoss | None = None,
    auxiliary_skip: ArrayLike = 0.0,
    weights_first: bool = False,
    label_smoothing: float = 0.0,
    regularize_inputs: bool = True,
) -> Search:
    """Returns `init` and `step`. A step updates α on `valid`, then w on `train` with the new α.

    Both optimisers are offered `value`, their batch's loss. That of w is also offered
    `mixture_gradient`, the gradient with respect to the mixing weights.

    Args:
        relaxation: Takes the place of softmax(α).
        perturbation: Moves the mixing weights for the update of w.
        hypergradient: `first_order` or `second_order`.
        weight_loss: Takes the place of the cross-entropy for w.
        auxiliary_skip: The weight of one more skip connection on every edge of a mixture.
        weights_first: Update w, then α.
        label_smoothing: In the cross-entropy for w.
        regularize_inputs: Show the regulariser the rows that choose a node's inputs too.
    """
    if not supernet.auxiliary_skip and (isinstance(auxiliary_skip, jax.Array) or auxiliary_skip):
        raise UserError("An auxiliary skip needs a supernet made with auxiliary_skip=True.")
    weight_chain = optax.with_extra_args_support(weight_optimizer)
    alpha_chain = optax.with_extra_args_support(alpha_optimizer)
    groups = supernet.choices
    of_operations = [group for group in groups if not group.chooses_inputs]
    regularized = groups if regularize_inputs else of_operations
    weight_pass = functools.partial(
        supernet_pass, supernet, loss=weight_loss, label_smoothing=label_smoothing
    )

    def init(key: jax.Array, images: ArrayLike) -> SearchState:
        weights, alpha, batch_stats = _init_variables(supernet, key, images)
        optimizer_states = weight_chain.init(weights), alpha_chain.init(alpha)
        return SearchState(weights, alpha, batch_stats, *optimizer_states)

    def select(key: Any, alpha: Alpha) -> Selection:
        plain = softmax_mixture(alpha)
        selection = relaxation(key, primary(alpha, groups)) if relaxation else plain
        if isinstance(selection, Path):  # A node keeps several inputs, so they stay mixed.
            return Path(plain.weights | primary(selection.weights, of_operations))
        return Mixture(plain.weights | selection.weights, auxiliary_skip)

    def update_alpha(
        state: SearchState, train: Batch, valid: Batch, strength: ArrayLike, key: Any
    ) -> tuple[SearchState, Any]:
        def rows_of(alpha: Alpha) -> tuple[Beta, Selection]:
            selection = select(key, alpha)
            return selection.weights, selection

        def run(batch: Batch, make: Any, weights: Any, gradients: Any) -> Pass:
            return make(gradients)(weights, selection, state.batch_stats, batch)

        def look_ahead(gradient: optax.Updates, value: jax.Array) -> optax.Updates:
            arguments = gradient, state.weight_opt, state.weights
            return weight_chain.update(*arguments, value=value, look_ahead=True)[0]

        _, to_alpha, selection = jax.vjp(rows_of, state.alpha, has_aux=True)
        alpha_pass = functools.partial(supernet_pass, supernet)
        levels = (
            functools.partial(run, train, weight_pass),
            functools.partial(run, valid, alpha_pass),
        )
        result = hypergradient(Problem(*levels, look_ahead), state.weights)
        (gradient,) = to_alpha(result.selection_gradient)
        penalty = jax.grad(lambda alpha: regularizer(primary(alpha, regularized)))(state.alpha)
        gradient = optax.tree.add_scale(gradient, strength, penalty)
        updates, alpha_opt = alpha_chain.update(
            gradient, state.alpha_opt, state.alpha, value=result.objective
        )
        alpha = optax.apply_updates(state.alpha, updates)
        state = state._replace(alpha=alpha, alpha_opt=alpha_opt, batch_stats=result.batch_stats)
        return state, (result.cross_entropy, result.accuracy)

    def perturb(key: Any, state: SearchState, selection: Selection, train: Batch) -> Selection:
        def moved_to(beta: Beta) -> Selection:
            return selection._replace(weights=selection.weights | beta)

        def loss_and_gradient(beta: Beta) -> tuple[jax.Array, Beta]:
            run = weight_pass("selection", training=False)
            result = run(state.weights, moved_to(beta), state.batch_stats, train)
            return result.objective, primary(result.selection_gradient, groups)

        if perturbation is None:
            return selection
        if isinstance(selection, Path):
            raise UserError("A perturbation needs a mixture, and this relaxation gives a path.")
        return moved_to(perturbation(key, primary(selection.weights, groups), loss_and_gradient))

    def update_weights(state: SearchState, train: Batch, keys: Any) -> tuple[SearchState, Any]:
        selection = perturb(keys[1], state, select(keys[0], state.alpha), train)
        run = weight_pass("all")
        result = run(state.weights, selection, state.batch_stats, train)
        mixture_gradient = () if isinstance(selection, Path) else result.selection_gradient
        updates, weight_opt = weight_chain.update(
            result.weight_gradient,
            state.weight_opt,
            state.weights,
            value=result.objective,
            mixture_gradient=mixture_gradient,
        )
        weights = optax.apply_updates(state.weights, updates)
        state = state._replace(
            weights=weights, weight_opt=weight_opt, batch_stats=result.batch_stats
        )
        norm = optax.tree.norm((ravel_pytree(result.weight_gradient)[0], mixture_gradient))
        return state, (result.cross_entropy, result.accuracy, norm)

    def step(
        state: SearchState,
        train: Batch,
        valid: Batch,
        strength: ArrayLike = 0.0,
        key: jax.Array | None = None,
        train_alpha: ArrayLike = True,
    ) -> tuple[SearchState, StepInfo]:
        if key is None and (relaxation or perturbation):
            raise UserError("This method draws random numbers; give `step` a new key each time.")
        alpha_key, *weight_keys = [None] * 3 if key is None else jax.random.split(key, 3)

        def alpha_level(state: SearchState) -> tuple[SearchState, Any]:
            update = functools.partial(update_alpha, state, train, valid, strength, alpha_key)
            if train_alpha is True:
                return update()
            return jax.lax.cond(train_alpha, update, lambda: (state, (jnp.nan, jnp.nan)))

        if weights_first:
            state, of_train = update_weights(state, train, weight_keys)
            state, of_valid = alpha_level(state)
        else:
            state, of_valid = alpha_level(state)
            state, of_train = update_weights(state, train, weight_keys)
        return state, StepInfo(*of_train, *of_valid)

    return Search(init, step)


@functools.partial(jax.jit, static_argnums=0)
def _init_variables(supernet: Supernet, key: jax.Array, images: jax.Array) -> tuple[Any, ...]:
    weight_key, alpha_key = jax.random.split(key)
    alpha = init_alpha(alpha_key, supernet.choices)
    # Only shapes matter here, and the plain form compiles no kernels.
    variables = supernet.clone(form="plain").init(
        weight_key, images, softmax_mixture(alpha), Mode(False, jnp.ones(len(images)))
    )
    return variables["params"], alpha, variables.get("batch_stats", {})
