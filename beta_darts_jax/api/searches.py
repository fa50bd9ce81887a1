"""`search` and `compare`."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from beta_darts_jax.api.locking import check_hosts_agree, writing
from beta_darts_jax.config.compare import CompareConfig
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.data.arrays import with_source
from beta_darts_jax.data.search_sets import SearchSet
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note
from beta_darts_jax.records.comparisons import Listed, Listing
from beta_darts_jax.reports.comparison import Comparison
from beta_darts_jax.reports.results import SearchResult
from beta_darts_jax.runs import hosts
from beta_darts_jax.runs.plan import DEFAULT_ROOT, Plan


def search(config: SearchConfig | None = None, /, **changes: Any) -> SearchResult:
    """Runs or carries on a search, and returns its result.

    Args:
        config: The settings; the paper's on `cifar10-sample` if omitted.
        **changes: Fields of `SearchConfig` to replace, as in `search(seeds=(0, 1), stop=3)`.

    Raises:
        UserError: For a bad setting, function or file, or a folder that holds another search.
    """
    config = dataclasses.replace(config or SearchConfig(), **with_source(changes))
    hosts.join(config)
    plan = Plan.of(config)
    check_hosts_agree([plan])
    if not plan.is_done:
        with writing([plan]):
            _run([plan], f"Searching in {plan.folder.path} on {plan.identity.describe_data()}.")
    return search_result(plan)


def search_result(plan: Plan) -> SearchResult:
    """Once all its seeds have ended."""
    hosts.on_writer(lambda: _draw_missing_figures(plan))
    return SearchResult.of(plan.folder.path, plan.identity.describe_data(), plan.read())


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
    grid = CompareConfig(**given | with_source(changes))
    hosts.join(grid)
    root, listing, plans = plan_comparison(grid, shared_images())
    check_hosts_agree(plans)
    missing = [plan for plan in plans if not plan.is_done]
    with writing(missing):
        hosts.on_writer(lambda: listing.write(root))
        count = len({plan.folder.run(seed) for plan in missing for seed in plan.to_search()})
        _run(missing, f"Comparing in {root}; searches still to run: {count}.")
    return Comparison.of(root, listing)


def shared_images() -> Callable[..., SearchSet]:
    """Opens each set once, which lets the plans that use it share a compilation."""
    return functools.cache(SearchSet.open)


def plan_comparison(
    grid: CompareConfig, load: Callable[..., SearchSet]
) -> tuple[Path, Listing, list[Plan]]:
    """Its folder, its listing and its searches. Writes nothing."""
    root, plans, entries = grid.out or DEFAULT_ROOT, [], []
    if root.exists() and not root.is_dir():
        raise UserError(f"{root} is a file; give a folder as --out.")
    for variant in grid.variants():
        plan = Plan.of(variant.config, root, load)
        partners = variant.baseline, variant.control
        entries.append(Listed(variant.label, plan.folder.path.name, plan.projection, *partners))
        plans.append(plan)
    return root, Listing(tuple(entries), grid.metric, grid.seeds), plans


def _draw_missing_figures(plan: Plan) -> None:
    for run in plan.runs.values():
        if not run.has_figures:
            from beta_darts_jax.reports.figures import draw_run

            draw_run(run)


def _run(plans: Sequence[Plan], announcement: str) -> None:
    if not all(plan.is_done for plan in plans):
        note(announcement)
        from beta_darts_jax.runs.searching import run_searches

        run_searches(plans)
