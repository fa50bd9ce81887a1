"""DARTS+PT (Wang et al., 2021): derives a cell by what the trained supernet would miss most."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from beta_darts_jax.bilevel.hypergradients import first_order
from beta_darts_jax.bilevel.method import Numbers
from beta_darts_jax.bilevel.passes import supernet_pass
from beta_darts_jax.bilevel.program import ProgramState, SearchProgram, is_sound
from beta_darts_jax.bilevel.sampling import Data, Subsets, key_for
from beta_darts_jax.bilevel.step import SearchState
from beta_darts_jax.choices import Alpha, Mixture, softmax_mixture
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.records.results import Decision, Projection, Status


class ProjectionState(NamedTuple):
    search: SearchState
    subsets: Subsets
    last_epoch: jax.Array
    """That of the search, whose λ and auxiliary skip carry on."""
    order: jax.Array
    """The rows, in the order in which they are decided."""
    kept: jax.Array
    """One-hot for each decided row, and zero for the others."""
    accuracies: jax.Array
    """Without each option, when its row was decided."""


@dataclasses.dataclass(frozen=True)
class ProjectionProgram:
    """Fixes one row after another, in a random order, and tunes the supernet in between."""

    search: SearchProgram
    tuning_epochs: int

    @property
    def total_steps(self) -> int:
        """The last one only decides."""
        return (len(self._group.rows) - 1) * self._period + 1

    def init(self, numbers: Numbers, data: Data) -> ProjectionState:
        """With new optimisers. `inherit` supplies the trained supernet."""
        fresh, shape = (
            self.search.init(numbers, data),
            (len(self._group.rows), len(self._group.options)),
        )
        order = jax.random.permutation(key_for(numbers.seed, "projection"), shape[0])
        return ProjectionState(
            fresh.search, fresh.subsets, jnp.int32(0), order, jnp.zeros(shape), jnp.zeros(shape)
        )

    def inherit(
        self, fresh: ProjectionState, searched: ProgramState, steps: int
    ) -> ProjectionState:
        optimizers = {"weight_opt": fresh.search.weight_opt, "alpha_opt": fresh.search.alpha_opt}
        last_epoch = jnp.int32((steps - 1) // self.search.sampler.steps_per_epoch)
        return fresh._replace(search=searched.search._replace(**optimizers), last_epoch=last_epoch)

    def step(
        self, state: ProjectionState, index: jax.Array, numbers: Numbers, data: Data
    ) -> tuple[ProjectionState, jax.Array]:
        method, sampler = self.search.method, self.search.sampler
        now = method.schedule(numbers, state.last_epoch)._replace(weight_lr=numbers.weight_lr / 10)
        turn, position = jnp.divmod(index, self._period)
        state = jax.lax.cond(
            position == 0,
            lambda: self._decide(state, state.order[turn], now.auxiliary_skip, data[0]),
            lambda: state,
        )

        later = index + self.search.total_steps  # So as not to repeat the search's batches.
        subsets, train, valid = sampler.draw(state.subsets, numbers.seed, later, data[0])
        tuning = method.search(
            numbers,
            now,
            relaxation=lambda _, alpha: self._mixture(alpha, state.kept),
            perturbation=None,
            hypergradient=first_order,
        )
        key = key_for(numbers.seed, "noise", later)
        search, info = tuning.step(state.search, train, valid, now.strength, key)
        status = jnp.select(
            [~is_sound(search, info), index == self.total_steps - 1],
            [Status.DIVERGED, Status.FINISHED],
            Status.RUNNING,
        )
        return state._replace(search=search, subsets=subsets), status

    def summarize(
        self, state: ProjectionState, steps: int, status: Status, seed: int
    ) -> Projection:
        group = self._group
        decisions = tuple(
            Decision(
                group.rows[row],
                group.options[state.kept[row].argmax()],
                dict(zip(group.options, state.accuracies[row].tolist(), strict=True)),
            )
            for row in state.order
            if state.kept[row].any()
        )
        genotype = self.search.method.supernet.derive(state.search.alpha | {group.name: state.kept})
        return Projection(status, genotype if status == Status.FINISHED else None, decisions)

    @property
    def _group(self) -> ChoiceGroup:
        (group,) = (group for group in self.search.method.supernet.choices if group.primary)
        return group

    @property
    def _period(self) -> int:
        return self.tuning_epochs * self.search.sampler.steps_per_epoch

    def _mixture(self, alpha: Alpha, kept: jax.Array) -> Mixture:
        beta, name = softmax_mixture(alpha).weights, self._group.name
        return Mixture(beta | {name: jnp.where(kept.any(1, keepdims=True), kept, beta[name])})

    def _decide(
        self, state: ProjectionState, row: jax.Array, auxiliary_skip: jax.Array, images: jax.Array
    ) -> ProjectionState:
        """Keeps the option whose removal costs most accuracy or, among equals, most loss."""
        search, name = state.search, self._group.name
        beta = self._mixture(search.alpha, state.kept).weights
        run = supernet_pass(self.search.method.supernet, "none")

        def without(option: jax.Array) -> tuple[jax.Array, jax.Array]:
            mixture = Mixture(beta | {name: beta[name].at[row, option].set(0)}, auxiliary_skip)

            def measure(batch: Data) -> tuple[jax.Array, jax.Array]:
                result = run(search.weights, mixture, search.batch_stats, batch)
                return result.accuracy, result.cross_entropy

            return self.search.sampler.mean_over_pool(measure, state.subsets, images)

        accuracies, losses = jax.lax.map(without, jnp.arange(len(self._group.options)))
        correct = jnp.round(accuracies * len(state.subsets.alpha_pool))
        missed_most = jnp.where(correct == correct.min(), losses, -jnp.inf).argmax()
        return state._replace(
            kept=state.kept.at[row, missed_most].set(1),
            accuracies=state.accuracies.at[row].set(accuracies),
        )
