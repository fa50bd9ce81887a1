"""DARTS+PT (Wang et al., 2021): derives a cell by what the trained supernet would miss most."""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple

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
    """Which `keep` of `candidates` stay, among the entries of α that `scope` marks.

    Masks cover the primary groups, flattened and joined.
    """

    name: str
    scope: np.ndarray
    candidates: dict[str, np.ndarray]
    keep: int
    is_late: bool = False
    """Whether it waits until every row has its option."""


class ProjectionState(NamedTuple):
    """`order` and the last two have a leading axis over the tracks."""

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

    Primary groups that are all alike make a track each, and every track answers a question in
    every turn. Otherwise there is one track.
    """

    search: SearchProgram
    tuning_epochs: int

    @property
    def total_steps(self) -> int:
        """The last one only decides."""
        return (len(self._tracks[0]) - 1) * self._period + 1

    def rematerialized(self) -> ProjectionProgram:
        return dataclasses.replace(self, search=self.search.rematerialized())

    def init(self, numbers: Numbers, data: Data) -> ProjectionState:
        """With new optimisers. `inherit` supplies the trained supernet."""
        fresh = self.search.init(numbers, data)
        tracks, questions, candidates, entries = self._removals.shape
        keys = (key_for(numbers.seed, "projection", track) for track in range(tracks))
        is_late = np.array([question.is_late for question in self._tracks[0]])
        places = [jax.random.uniform(key, (questions,)) + is_late for key in keys]
        return ProjectionState(
            *(fresh.search, fresh.subsets, jnp.int32(0), jnp.argsort(jnp.stack(places))),
            jnp.ones(entries, bool),
            *(jnp.zeros((tracks, questions, candidates), kind) for kind in (float, int)),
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
        state = jax.lax.fori_loop(0, (position == 0) * len(self._tracks), decide, state)

        later = index + self.search.total_steps  # So as not to repeat the search's batches.
        subsets, train, valid = sampler.draw(state.subsets, numbers.seed, later, data)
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
            for place, number in enumerate(numbers):
                name, _, candidates, keep, _ = self._tracks[place][number]
                accuracies = dict(
                    zip(candidates, state.accuracies[place, number].tolist(), strict=False)
                )
                kept = [
                    n
                    for n, rank in zip(candidates, state.ranks[place, number], strict=False)
                    if rank < keep
                ]
                decisions.append(Decision(name, " and ".join(kept), accuracies))

        alpha = jax.tree.map(np.zeros_like, state.search.alpha)
        alpha |= self._by_group(50.0 * state.allowed)
        genotype = self.search.supernet.derive(alpha) if status == Status.FINISHED else None
        return Projection(status, genotype, tuple(decisions))

    @property
    def _groups(self) -> list[ChoiceGroup]:
        return [group for group in self.search.supernet.choices if group.primary]

    @property
    def _period(self) -> int:
        return self.tuning_epochs * self.search.sampler.steps_per_epoch

    @functools.cached_property
    def _tracks(self) -> list[list[Question]]:
        each = list(map(self._questions, self._groups))
        are_alike = len({(group.rows, group.options) for group in self._groups}) == 1
        return each if are_alike else [list(itertools.chain(*each))]

    def _questions(self, group: ChoiceGroup) -> list[Question]:
        supernet, prefix = self.search.supernet, f"{group.name} " * (len(self._groups) > 1)
        entries = np.arange(sum(len(each.rows) * len(each.options) for each in self._groups))
        own = self._by_group(entries)[group.name]
        marking = functools.partial(np.isin, entries)
        options = {n: i for i, n in enumerate(group.options) if n not in supernet.never_derived}
        return [
            Question(
                prefix + name,
                marking(row),
                {n: marking(row[i]) for n, i in options.items()},
                group.keeps,
            )
            for name, row in zip(group.rows, own, strict=True)
        ] + [
            Question(
                prefix + name,
                marking(own[list(rows)]),
                {group.rows[r]: marking(own[r]) for r in rows},
                2,
                True,
            )
            for name, rows in supernet.rival_rows.items()
        ]

    @property
    def _removals(self) -> np.ndarray:
        """[tracks, questions, candidates, entries]; a candidate that removes nothing is padding."""
        masks = [list(each.candidates.values()) for each in itertools.chain(*self._tracks)]
        most = max(map(len, masks))
        padded = [own + [np.zeros_like(own[0])] * (most - len(own)) for own in masks]
        return np.array(np.split(np.array(padded), len(self._tracks)))

    def _by_group(self, flat: Any) -> dict[str, Any]:
        found, first = {}, 0
        for group in self._groups:
            size = len(group.rows) * len(group.options)
            found[group.name] = flat[first : first + size].reshape(len(group.rows), -1)
            first += size
        return found

    def _mixture(self, alpha: Alpha, allowed: jax.Array) -> Mixture:
        """In a row that has been decided, the options that are left have equal shares."""

        def fixed(beta: jax.Array, own: jax.Array) -> jax.Array:
            left = own.sum(1, keepdims=True)
            return jnp.where(left == own.shape[1], beta, own / jnp.maximum(left, 1))

        beta = softmax_mixture(alpha).weights
        return Mixture(
            beta | {n: fixed(beta[n], own) for n, own in self._by_group(allowed).items()}
        )

    def _decide(
        self, turn: jax.Array, auxiliary_skip: jax.Array, images: jax.Array, place: jax.Array,
        state: ProjectionState,
    ) -> ProjectionState:  # fmt: skip
        """Keeps the candidates whose removal costs most accuracy or, among equals, most loss."""
        search, number = state.search, state.order[place, turn]
        sampler, subsets = self.search.sampler, state.subsets
        beta = self._mixture(search.alpha, state.allowed).weights
        run = supernet_pass(self.search.supernet, "none")

        def without(removed: jax.Array) -> tuple[jax.Array, jax.Array]:
            changed = {n: jnp.where(own, 0, beta[n]) for n, own in self._by_group(removed).items()}

            def measure(batch: Data) -> tuple[jax.Array, ...]:
                mixture = Mixture(beta | changed, auxiliary_skip)
                result = run(search.weights, mixture, search.batch_stats, batch)
                return result.cross_entropy, result.accuracy, result.class_hits

            loss, *scores = sampler.mean_over_pool(measure, subsets, images)
            return sampler.merit(subsets, subsets.labels[subsets.alpha_pool], *scores)[0], loss

        removals = jnp.asarray(self._removals)[place, number]
        accuracies, losses = jax.lax.map(without, removals)
        correct = jnp.round(accuracies * len(subsets.alpha_pool))
        ranks = jnp.lexsort((-losses, correct, ~removals.any(1))).argsort()
        scopes = jnp.array([[each.scope for each in track] for track in self._tracks])
        keeps = jnp.array([each.keep for each in self._tracks[0]])
        kept = removals.any(0, where=(ranks < keeps[number])[:, None])
        return state._replace(
            allowed=state.allowed & (kept | ~scopes[place, number]),
            accuracies=state.accuracies.at[place, number].set(accuracies),
            ranks=state.ranks.at[place, number].set(ranks),
        )
