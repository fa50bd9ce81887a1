"""What the command line does, as functions. JAX is imported only when there are steps to take."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from beta_darts_jax.config.compare import CompareConfig
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.data.search_sets import SearchSet
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note
from beta_darts_jax.records.comparisons import Listed, Listing
from beta_darts_jax.reports.comparison import Comparison
from beta_darts_jax.reports.results import SearchResult
from beta_darts_jax.reports.sizes import network_size
from beta_darts_jax.reports.training import TrainedGenotype, TrainingResult
from beta_darts_jax.runs.plan import DEFAULT_ROOT, Plan
from beta_darts_jax.runs.training_plan import TrainingPlan


def search(config: SearchConfig | None = None, /, **changes: Any) -> SearchResult:
    """Runs or carries on a search, and returns its result.

    Args:
        config: The settings; the paper's on `cifar10-sample` if omitted.
        **changes: Fields of `SearchConfig` to replace, as in `search(seeds=(0, 1), stop=3)`.

    Raises:
        UserError: For a bad setting, function or file, or a folder that holds another search.
    """
    config = dataclasses.replace(config or SearchConfig(), **changes)
    plan = Plan.of(config)
    data, runs = plan.identity.describe_data(), plan.runs.values()
    if not plan.is_done or not all(run.has_figures for run in runs):
        with _writing([plan]):
            _run([plan], f"Searching in {plan.folder.path} on {data}.")
            from beta_darts_jax.reports.figures import draw_run

            for run in runs:
                if not run.has_figures:
                    draw_run(run)
    return SearchResult.of(plan.folder.path, data, plan.read())


def compare(config: SearchConfig | None = None, /, **changes: Any) -> Comparison:
    """Runs what is still missing of methods × settings × seeds, and returns the comparison.

    Args:
        config: A `CompareConfig`, or the `SearchConfig` that all methods share.
        **changes: Fields of `CompareConfig`, as in `compare(vary={"lambda_max": (5, 50)})`.

    Raises:
        UserError: As for `search`, before any run starts.
    """
    given = (
        {name: value for name, value in vars(config).items() if name != "method"} if config else {}
    )
    grid = CompareConfig(**given | changes)
    root, load, plans, entries = grid.out or DEFAULT_ROOT, functools.cache(SearchSet.open), [], []
    if root.exists() and not root.is_dir():
        raise UserError(f"{root} is a file; give a folder as --out.")
    for variant in grid.variants():
        plan = Plan.of(variant.config, root, load)
        partners = variant.baseline, variant.control
        entries.append(Listed(variant.label, plan.folder.path.name, plan.projection, *partners))
        plans.append(plan)

    listing, missing = (
        Listing(tuple(entries), grid.metric, grid.seeds),
        [p for p in plans if not p.is_done],
    )
    with _writing(missing):
        listing.write(root)
        count = len({plan.folder.run(seed) for plan in missing for seed in plan.to_search()})
        _run(missing, f"Comparing in {root}; searches still to run: {count}.")
    return Comparison.of(root, listing)


def train(what: TrainConfig | Path | str, /, **changes: Any) -> TrainingResult:
    """Runs or carries on the training of a genotype, or of each that a search found.

    Args:
        what: A config, or its `architecture`: a search's folder, a name or a genotype.
        **changes: Fields of `TrainConfig` to replace, as in `train("DARTS_V2", epochs=10)`.

    Raises:
        UserError: For a bad setting, genotype or file, or a folder that holds other runs.
    """
    config = what if isinstance(what, TrainConfig) else TrainConfig(architecture=str(what))
    plans = TrainingPlan.all_of(dataclasses.replace(config, **changes))
    if missing := [plan for plan in plans if plan.to_train()]:
        with _writing(missing):
            note(f"Training in {', '.join(str(plan.folder.path) for plan in missing)}.")
            from beta_darts_jax.runs.training import run_trainings

            run_trainings(missing)
    genotypes = tuple(
        TrainedGenotype(
            str(plan.genotype),
            plan.origin.search_seeds[plan.genotype],
            network_size(plan.genotype, plan.scale),
            plan.folder.path,
            tuple(plan.folder.run(seed).read() for seed in plan.config.seeds),
        )
        for plan in plans
    )
    return TrainingResult(plans[0].identity, genotypes, plans[0].origin.diverged)


@contextlib.contextmanager
def _writing(plans: Sequence[Plan | TrainingPlan]) -> Iterator[None]:
    with contextlib.ExitStack() as locks:
        for folder, identity in {plan.folder: plan.identity for plan in plans}.items():
            locks.enter_context(folder.writing(identity))
        yield


def _run(plans: Sequence[Plan], announcement: str) -> None:
    if not all(plan.is_done for plan in plans):
        note(announcement)
        from beta_darts_jax.runs.searching import run_searches

        run_searches(plans)
