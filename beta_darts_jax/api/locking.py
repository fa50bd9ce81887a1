"""Who may write to the folders of runs."""

import collections
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from beta_darts_jax.errors import UserError
from beta_darts_jax.runs import hosts
from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.runs.training_plan import TrainingPlan

AnyPlan = Plan | TrainingPlan


def unfinished(plan: AnyPlan) -> list[int]:
    return plan.to_search() + plan.to_project() if isinstance(plan, Plan) else plan.to_train()


def check_hosts_agree(plans: Sequence[AnyPlan]) -> None:
    """It also keeps each host from writing until all have seen what is left to do."""
    if hosts.count() > 1:
        facts = [(plan.identity.digest(), unfinished(plan)) for plan in plans]
        hosts.check_same(facts, "their settings, data or finished runs")


@contextlib.contextmanager
def claiming(plans: Sequence[AnyPlan]) -> Iterator[list[Path]]:
    """Holds the plans' unfinished runs, but for those that it yields, which others hold.

    A run may have ended just before, so ask what is left to do inside the block.
    """
    wanted = collections.defaultdict(set)
    for plan in plans:
        wanted[plan.folder].update(unfinished(plan))
    runs = [folder.run(seed).path for folder, seeds in wanted.items() for seed in sorted(seeds)]
    elsewhere: set[Path] = set()
    with contextlib.ExitStack() as claims:

        def claim() -> None:
            for folder, identity in {plan.folder: plan.identity for plan in plans}.items():
                held = claims.enter_context(folder.claiming(identity, wanted[folder]))
                elsewhere.update(folder.run(seed).path for seed in held)

        hosts.on_writer(claim)
        yield list(itertools.compress(runs, hosts.largest(*(run in elsewhere for run in runs))))


@contextlib.contextmanager
def writing(plans: Sequence[AnyPlan]) -> Iterator[None]:
    """Holds all of the plans' unfinished runs, or refuses."""
    with claiming(plans) as elsewhere:
        if elsewhere:
            raise UserError(
                f"Another process is writing to {elsewhere[0]}; wait for it or choose another "
                "--out."
            )
        yield
