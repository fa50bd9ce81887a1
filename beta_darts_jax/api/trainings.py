"""`train`."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from beta_darts_jax.api.locking import check_hosts_agree, writing
from beta_darts_jax.config.spaces import Space
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.data.arrays import with_source
from beta_darts_jax.data.training_sets import TrainingSets
from beta_darts_jax.progress import note
from beta_darts_jax.reports.trained import TrainedGenotype
from beta_darts_jax.reports.training import TrainingResult
from beta_darts_jax.runs import hosts
from beta_darts_jax.runs.training_plan import TrainingPlan


def train(what: TrainConfig | Path | str, /, **changes: Any) -> TrainingResult:
    """Runs or carries on the training of a genotype, or of each that a search found.

    Args:
        what: A config, or its `architecture`: a search's folder, a name or a genotype.
        **changes: Fields of `TrainConfig` to replace, as in `train("DARTS_V2", epochs=10)`.

    Raises:
        UserError: For a bad setting, genotype or file, or a folder that holds other runs.
    """
    config = what if isinstance(what, TrainConfig) else TrainConfig(architecture=str(what))
    config = dataclasses.replace(config, **with_source(changes))
    hosts.join(config)
    plans = TrainingPlan.all_of(config)
    check_hosts_agree(plans)
    if missing := [plan for plan in plans if plan.to_train()]:
        with writing(missing):
            more = f" and {len(missing) - 1} more" * (len(missing) > 1)
            note(f"Training in {missing[0].folder.path}{more}.")
            from beta_darts_jax.runs.training import run_trainings

            run_trainings(missing)
    return training_result(plans)


def shared_sets() -> Callable[[TrainConfig, Space], TrainingSets]:
    """Opens each pair of sets once, so that many plans hold one copy."""
    opened: dict[object, TrainingSets] = {}

    def open_sets(config: TrainConfig, space: Space) -> TrainingSets:
        if (key := TrainingSets.key(config, space)) not in opened:
            opened[key] = TrainingSets.of(config, space)
        return opened[key]

    return open_sets


def training_result(plans: Sequence[TrainingPlan]) -> TrainingResult:
    """Once all their seeds have ended."""
    origin = plans[0].origin
    trained = {
        plan.genotype: TrainedGenotype.read(
            plan.folder, plan.config.seeds, origin.search_seeds.get(plan.genotype, ())
        )
        for plan in plans
    }
    return TrainingResult(
        plans[0].identity,
        tuple(trained[genotype] for genotype in origin.search_seeds),
        origin.diverged,
        {name: trained[genotype] for name, genotype in origin.baselines.items()},
    )
