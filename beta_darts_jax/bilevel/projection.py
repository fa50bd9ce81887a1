"""DARTS+PT (Wang et al., 2021): derives a cell by what the trained supernet would miss most."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from beta_darts_jax.bilevel.hypergradients import first_order
from beta_darts_jax.bilevel.method import Numbers
from beta_darts_jax.bilevel.program import ProgramState, SearchProgram, is_sound
from beta_darts_jax.bilevel.step import SearchState
from beta_darts_jax.choices import Alpha, Mixture, softmax_mixture
from beta_darts_jax.data.batches import key_for
from beta_darts_jax.data.sampling import Data, Subsets
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.records.results import Decision, Projection, Status
from beta_darts_jax.spaces.passes import supernet_pass


class Question(NamedTuple):
    """Which `keep` of `candidates` stay, among the entries of α that `scope` marks."""

    name: str
    scope: np.ndarray
    candidates: dict[str, np.ndarray]
    keep: int


class ProjectionState(NamedTuple):
    """The last four have a leading axis over the primary groups."""

    search: SearchState
    subsets: Subsets
    last_epoch: jax.Array
    """That of the search, whose λ and auxiliary skip carry on."""
    order: jax.Array
    """Of the questions."""
    allowed: jax.Array
    """The entries of α that no answer has ruled out."""
    accuracies: jax.Array
    """Without each candidate of each question."""
    ranks: jax.Array
    """Of those candidates, from the one that is missed most."""


@dataclasses.dataclass(frozen=True)
class ProjectionProgram:
    """Fixes each row's option and then each node's inputs, in a random order, tuning in between.

    The primary groups have one shape, and each answers a question in every turn.
    """

    search: SearchProgram
    tuning_epochs: int

    @property
    def total_steps(self) -> int:
        """The last one only decides."""
        return (len(self._questions) - 1) * self._period + 1

    def rematerialized(self) -> "ProjectionProgram":
        return dataclasses.replace(self, search=self.search.rematerialized())

    def init(self, numbers: Numbers, data: Data) -> ProjectionState:
        """With new optimisers. `inherit` supplies the trained supernet."""
        fresh, groups = self.search.init(numbers, data), len(self._groups)
        questions, candidates, rows, options = self._removals.shape
        keys = (key_for(numbers.seed, "projection", group) for group in range(groups))
        # Every row comes before every node.
        places = [
            jax.random.uniform(k, (questions,)) + (jnp.arange(questions) >= rows) for k in keys
        ]
        return ProjectionState(
            *(fresh.search, fresh.subsets, jnp.int32(0), jnp.argsort(jnp.stack(places))),
            jnp.ones((groups, rows, options), bool),
            *(jnp.zeros((groups, questions, candidates), kind) for kind in (float, int)),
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
        decide = functools.partial(self._decide, turn, now.auxiliary_skip, data[0])
        state = jax.lax.fori_loop(0, (position == 0) * len(self._groups), decide, state)

        later = index + self.search.total_steps  # So as not to repeat the search's batches.
        subsets, train, valid = sampler.draw(state.subsets, numbers.seed, later, data[0])
        tuning = method.search(
            numbers,
            now,
            relaxation=lambda _, alpha: self._mixture(alpha, state.allowed),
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
        decisions = []
        for numbers in state.order.T[: (steps - 1) // self._period + 1]:
            for place, (group, number) in enumerate(zip(self._groups, numbers, strict=True)):
                name, _, candidates, keep = self._questions[number]
                accuracies = dict(
                    zip(candidates, state.accuracies[place, number].tolist(), strict=False)
                )
                kept = [
                    n
                    for n, rank in zip(candidates, state.ranks[place, number], strict=False)
                    if rank < keep
                ]
                prefix = f"{group.name} " * (len(self._groups) > 1)
                decisions.append(Decision(prefix + name, " and ".join(kept), accuracies))

        alpha = jax.tree.map(np.zeros_like, state.search.alpha)
        alpha |= {g.name: 50.0 * own for g, own in zip(self._groups, state.allowed, strict=True)}
        genotype = self.search.method.supernet.derive(alpha) if status == Status.FINISHED else None
        return Projection(status, genotype, tuple(decisions))

    @property
    def _groups(self) -> list[ChoiceGroup]:
        return [group for group in self.search.method.supernet.choices if group.primary]

    @property
    def _period(self) -> int:
        return self.tuning_epochs * self.search.sampler.steps_per_epoch

    @functools.cached_property
    def _questions(self) -> list[Question]:
        group, supernet = self._groups[0], self.search.method.supernet
        rows, columns = np.indices((len(group.rows), len(group.options)))
        options = {n: i for i, n in enumerate(group.options) if n not in supernet.never_derived}
        return [
            Question(
                name,
                rows == row,
                {n: (rows == row) & (columns == i) for n, i in options.items()},
                1,
            )
            for row, name in enumerate(group.rows)
        ] + [
            Question(name, np.isin(rows, rivals), {group.rows[r]: rows == r for r in rivals}, 2)
            for name, rivals in supernet.rival_rows.items()
        ]

    @property
    def _removals(self) -> np.ndarray:
        """[questions, candidates, rows, options]; a candidate that removes nothing is padding."""
        masks = [list(question.candidates.values()) for question in self._questions]
        most = max(map(len, masks))
        return np.array([own + [np.zeros_like(own[0])] * (most - len(own)) for own in masks])

    def _mixture(self, alpha: Alpha, allowed: jax.Array) -> Mixture:
        beta = softmax_mixture(alpha).weights
        fixed = {
            group.name: jnp.where(own.all(1, keepdims=True), beta[group.name], own)
            for group, own in zip(self._groups, allowed, strict=True)
        }
        return Mixture(beta | fixed)

    def _decide(
        self, turn: jax.Array, auxiliary_skip: jax.Array, images: jax.Array, place: jax.Array,
        state: ProjectionState,
    ) -> ProjectionState:  # fmt: skip
        """Keeps the candidates whose removal costs most accuracy or, among equals, most loss."""
        search, number = state.search, state.order[place, turn]
        beta = self._mixture(search.alpha, state.allowed).weights
        run = supernet_pass(self.search.method.supernet, "none")

        def without(removed: jax.Array) -> tuple[jax.Array, jax.Array]:
            changed = {
                group.name: jnp.where(removed & (place == index), 0, beta[group.name])
                for index, group in enumerate(self._groups)
            }

            def measure(batch: Data) -> tuple[jax.Array, jax.Array]:
                mixture = Mixture(beta | changed, auxiliary_skip)
                result = run(search.weights, mixture, search.batch_stats, batch)
                return result.accuracy, result.cross_entropy

            return self.search.sampler.mean_over_pool(measure, state.subsets, images)

        removals = jnp.asarray(self._removals)[number]
        accuracies, losses = jax.lax.map(without, removals)
        correct = jnp.round(accuracies * len(state.subsets.alpha_pool))
        ranks = jnp.lexsort((-losses, correct, ~removals.any((1, 2)))).argsort()
        _, scopes, _, keeps = zip(*self._questions, strict=True)
        kept = removals.any(0, where=(ranks < jnp.array(keeps)[number])[:, None, None])
        allowed = state.allowed[place] & (kept | ~jnp.array(scopes)[number])
        return state._replace(
            allowed=state.allowed.at[place].set(allowed),
            accuracies=state.accuracies.at[place, number].set(accuracies),
            ranks=state.ranks.at[place, number].set(ranks),
        )
