"""The distinct runs of many configs: how they are divided, and how a part of them is done."""

import dataclasses
import functools
import itertools
import math
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from beta_darts_jax.api.locking import AnyPlan, check_hosts_agree, claiming, unfinished
from beta_darts_jax.api.searches import plan_comparison, search_result, shared_images
from beta_darts_jax.api.trainings import shared_sets, training_result
from beta_darts_jax.config.compare import CompareConfig
from beta_darts_jax.config.functions import first_line
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.shared import EXECUTION
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note
from beta_darts_jax.records.comparisons import Listing
from beta_darts_jax.reports.comparison import Comparison
from beta_darts_jax.reports.shards import Outcome, RunOutcome
from beta_darts_jax.runs import hosts
from beta_darts_jax.runs.plan import DEFAULT_ROOT, Plan
from beta_darts_jax.runs.training_plan import TrainingPlan

Config = SearchConfig | TrainConfig

_PLACES = "seeds", "out", "data_dir"
_MOST_CLAIMED = 128  # Runs at a time. Each may have its own folder, which takes an open file.


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """One run, and the plans that ask for it. Their derivations may differ."""

    seed: int
    plans: list[AnyPlan]

    @property
    def path(self) -> Path:
        return self.plans[0].folder.run(self.seed).path

    @property
    def key(self) -> tuple[Path, str]:
        """What another process knows it by."""
        return self.path, self.plans[0].identity.digest()

    @property
    def is_done(self) -> bool:
        return not any(map(unfinished, self.plans))

    @property
    def is_held(self) -> bool:
        return self.seed in self.plans[0].folder.held(self.plans[0].identity)

    @property
    def cost(self) -> int:
        """A rough measure of the work."""
        identity = self.plans[0].identity
        sizes = (identity.settings.get(name) or 1 for name in ("epochs", "channels", "layers"))
        images = identity.data.get("weight_images") or identity.data["train_images"]
        return math.prod(sizes) * images * math.prod(identity.image_sides)

    @functools.cached_property
    def compilation(self) -> Hashable:
        """Equal for runs that are executed alike, and differ only in numbers that are traced."""
        from beta_darts_jax.runs.searching import TRACED

        plan = self.plans[0]
        execution = [getattr(plan.config, name) for name in EXECUTION if name not in _PLACES]
        traced = TRACED if isinstance(plan, Plan) else ()
        shapes = [item for item in plan.identity.settings.items() if item[0] not in traced]
        return repr((plan.identity.data["fingerprint"], shapes, execution))

    def report(self, outcome: Outcome, cause: str | None = None) -> RunOutcome:
        label = self.plans[0].label if isinstance(self.plans[0], Plan) else "training"
        return RunOutcome(f"{label}, seed {self.seed}", self.path, outcome, cause)


@dataclasses.dataclass(frozen=True)
class Sweep:
    tasks: list[Task]
    """In the order of the configs, but with those that share a compilation side by side."""
    listings: dict[Path, Listing]
    readers: list[Callable[[], Any]]
    """One for each config, which gives its result once the tasks are done."""

    @classmethod
    def of(cls, configs: Iterable[Config]) -> Sweep:
        """Raises for every mistake that can be known beforehand, and writes nothing."""
        load, open_sets = shared_images(), shared_sets()
        plans, listings, readers = list[AnyPlan](), {}, list[Callable[[], Any]]()
        for config in configs:
            hosts.join(config)
            if isinstance(config, CompareConfig):
                root, listings[root], compared = plan_comparison(config, load)
                plans += compared
                readers.append(functools.partial(Comparison.of, root, listings[root]))
            elif isinstance(config, SearchConfig):
                plans.append(plan := Plan.of(config, DEFAULT_ROOT, load))
                readers.append(functools.partial(search_result, plan))
            else:
                plans += (trained := TrainingPlan.all_of(config, DEFAULT_ROOT, open_sets))
                readers.append(functools.partial(training_result, trained))
        check_hosts_agree(plans)
        groups: dict[Hashable, list[Task]] = {}
        for task in _distinct_tasks(plans):
            groups.setdefault(task.compilation, []).append(task)
        return cls([task for group in groups.values() for task in group], listings, readers)

    def write_listings(self) -> None:
        for root, listing in self.listings.items():
            hosts.on_writer(functools.partial(listing.write, root))


def divide(tasks: Sequence[Task], count: int) -> dict[int, list[Task]]:
    """Cuts the row into `count` stretches of about equal cost. Empty ones are left out."""
    costs, parts = [task.cost for task in tasks], dict[int, list[Task]]()
    total = sum(costs)
    for task, cost, end in zip(tasks, costs, itertools.accumulate(costs), strict=True):
        parts.setdefault((2 * end - cost) * count // (2 * total), []).append(task)
    return parts


def carry_out(tasks: Sequence[Task]) -> list[RunOutcome]:
    """Does what it can. A run that fails, or that another process holds, stops no other."""
    outcomes = {task: task.report("already done") for task in tasks if task.is_done}
    missing = [task for task in tasks if task not in outcomes]
    for batch in _batches(missing):
        _isolating_failures(batch, outcomes)
    return [outcomes[task] for task in tasks]


def _batches(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    for _, alike in itertools.groupby(tasks, lambda task: task.compilation):
        yield from map(list, itertools.batched(alike, _MOST_CLAIMED, strict=False))


def _isolating_failures(tasks: list[Task], outcomes: dict[Task, RunOutcome]) -> None:
    """After an error each half is tried by itself, so that most runs still go side by side."""
    try:
        return _attempt(tasks, outcomes)
    except Exception as error:
        if hosts.count() > 1:  # The others may not have failed, and would go on alone.
            raise
        is_explained = isinstance(error, UserError | OSError)
        cause = str(error) if is_explained else first_line(error)
        if len(tasks) == 1:
            outcomes[tasks[0]] = tasks[0].report("failed", cause)
            return note(str(outcomes[tasks[0]]) if is_explained else traceback.format_exc())
    # Here the error's frames are gone, and with them the arrays that they held.
    note(f"One of {len(tasks)} runs failed; trying them in halves.")
    _isolating_failures(tasks[: len(tasks) // 2], outcomes)
    _isolating_failures(tasks[len(tasks) // 2 :], outcomes)


def _attempt(tasks: list[Task], outcomes: dict[Task, RunOutcome]) -> None:
    with claiming([plan for task in tasks for plan in task.plans]) as elsewhere:
        plans: list[Any] = []
        for task in tasks:
            if task.path in elsewhere:
                outcomes[task] = task.report("skipped", "another process is working on it")
            elif task.is_done:
                outcomes.setdefault(task, task.report("already done"))
            else:
                outcomes[task] = task.report("done")  # Until an attempt of its own fails.
                plans += task.plans
        if plans:
            _run(plans)


def _run(plans: list[Any]) -> None:
    if isinstance(plans[0], Plan):
        from beta_darts_jax.runs.searching import run_searches

        run_searches(plans)
    else:
        from beta_darts_jax.runs.training import run_trainings

        # The seeds of one plan can go side by side.
        seeds: dict[Any, dict[int, None]] = {}
        for plan in plans:
            seeds.setdefault(plan.folder, {}).update(dict.fromkeys(plan.config.seeds))
        by_folder = {plan.folder: plan for plan in plans}
        run_trainings([_narrowed(plan, seeds[folder]) for folder, plan in by_folder.items()])


def _distinct_tasks(plans: Sequence[AnyPlan]) -> Iterable[Task]:
    firsts: dict[Path, AnyPlan] = {}
    tasks: dict[tuple[Path, int], Task] = {}
    for plan in plans:
        first = firsts.setdefault(path := plan.folder.path.resolve(), plan)
        if differences := first.identity.differences(plan.identity):
            raise UserError(
                f"Two configs would write to {plan.folder.path} ({'; '.join(differences):.200}); "
                "give each its own out."
            )
        plan = dataclasses.replace(plan, folder=first.folder)  # type: ignore[arg-type]
        for seed in plan.config.seeds:
            tasks.setdefault((path, seed), Task(seed, [])).plans.append(_narrowed(plan, [seed]))
    return tasks.values()


def _narrowed(plan: Any, seeds: Iterable[int]) -> Any:
    return dataclasses.replace(plan, config=dataclasses.replace(plan.config, seeds=tuple(seeds)))
