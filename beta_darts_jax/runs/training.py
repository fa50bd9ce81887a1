"""Sets the driver to work on trainings."""

import contextlib
import functools
from collections.abc import Sequence

import numpy as np

from beta_darts_jax.progress import progress_bar
from beta_darts_jax.records.trainings import TrainingFolder
from beta_darts_jax.runs import environment
from beta_darts_jax.runs.driver import Driver, Run, driver_for
from beta_darts_jax.runs.training_plan import TrainingPlan
from beta_darts_jax.training.model import build_network
from beta_darts_jax.training.program import Numbers, TrainingProgram


def run_trainings(plans: Sequence[TrainingPlan]) -> None:
    """Takes each seed of each plan to its result. The caller holds the folders' locks."""
    if not any(plan.folder.runs() for plan in plans):
        _check_scored_images(plans[0])
    for plan in (plan for plan in plans if plan.to_train()):
        with training_driver(plan) as driver:
            driver.run([training_run(plan, seed) for seed in plan.to_train()])


def training_driver(plan: TrainingPlan) -> contextlib.AbstractContextManager[Driver]:
    config, sets, settings = plan.config, plan.sets, plan.identity.settings
    execution = {"form": environment.form_for(config), "remat": bool(config.remat)}
    network = build_network(
        plan.genotype, sets.train.classes, settings, operations=config.operations, **execution
    )
    names = ["epochs", "batch_size", "cutout", "color_jitter"]
    names += ["optimizer", "schedule", "nesterov", "decay_norms", "stratify_batches"]
    program = TrainingProgram(
        network,
        (len(sets.train), len(sets.scored)),
        sets.shape,
        sets.preprocessing,
        is_streamed=not sets.in_memory,
        drops_paths=bool(config.drop_path),
        drops_features=bool(config.dropout),
        averages=bool(config.weight_averaging),
        **{name: getattr(config, name) for name in names},
    )
    if sets.in_memory:
        return driver_for(program, [(each.images, each.labels) for each in sets.in_memory], config)
    size = program.batch_size
    return driver_for(
        program, (np.zeros((size, *sets.shape), np.uint8), np.zeros(size, np.int32)), config
    )


def training_run(plan: TrainingPlan, seed: int) -> Run:
    settings = {name: plan.identity.settings[name] for name in ("batch_size", "epochs")}
    settings["stratified"] = plan.config.stratify_batches
    stream = (
        None if plan.sets.in_memory else functools.partial(plan.sets.stream, seed=seed, **settings)
    )
    folder, description = plan.folder.run(seed), {"kind": TrainingFolder.kind, "seed": seed}

    def begin() -> None:
        folder.begin(plan.identity, description, environment.describe(plan.config))
        if (groups := plan.sets.scored_groups) is not None:
            folder.write_groups(groups)
        if names := plan.sets.scored_names:
            folder.write_scored_names(names)

    name = f"{plan.folder.path.name}, seed {seed}"
    return Run(name, seed, Numbers.of(plan.config, seed), folder, begin, stream=stream)


def _check_scored_images(plan: TrainingPlan) -> None:
    """Decodes them, so that a damaged one is named now and not after the last epoch."""
    if not (plan.sets.in_memory or plan.sets.scored_names):
        total = len(plan.sets.scored)
        with progress_bar("Checking images", total=total, unit="image", delay=2) as bar:
            for _, labels in plan.sets.stream(seed=0, batch_size=64, epochs=0):
                bar.update(int((labels >= 0).sum()))
