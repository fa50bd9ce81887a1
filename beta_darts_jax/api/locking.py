"""Who may write to the folders of runs."""

import contextlib
from collections.abc import Iterator, Sequence

from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.runs.training_plan import TrainingPlan


@contextlib.contextmanager
def writing(plans: Sequence[Plan | TrainingPlan]) -> Iterator[None]:
    with contextlib.ExitStack() as locks:
        for folder, identity in {plan.folder: plan.identity for plan in plans}.items():
            locks.enter_context(folder.writing(identity))
        yield
