"""Sets the driver to work on searches. Those that differ only in numbers share a driver."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from beta_darts_jax.bilevel.method import Method, Numbers
from beta_darts_jax.bilevel.program import SearchProgram
from beta_darts_jax.bilevel.projection import ProjectionProgram
from beta_darts_jax.data.sampling import Sampler
from beta_darts_jax.errors import UserError
from beta_darts_jax.records.folders import RunFolder
from beta_darts_jax.runs import checkpoints, environment
from beta_darts_jax.runs.driver import Driver, Run, driver_for
from beta_darts_jax.runs.loop import start
from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.spaces import SUPERNETS


def run_searches(plans: Sequence[Plan]) -> None:
    """Takes each seed of each plan to its result. The caller holds the folders' locks."""
    by_program = collections.defaultdict(list)
    for plan in plans:
        by_program[search_program(plan), plan.images].append(plan)

    for (program, _), sharing in by_program.items():
        with search_driver(program, sharing[0]) as driver:
            searches = {p.folder.run(seed): (p, seed) for p in sharing for seed in p.to_search()}
            driver.run([_recorded_run(program, *search) for search in searches.values()])

            for epochs in dict.fromkeys(plan.projection for plan in sharing if plan.projection):
                projection = ProjectionProgram(program, epochs)
                runs = (
                    _projection_run(projection, plan, seed, driver.data)
                    for plan in sharing
                    if plan.projection == epochs
                    for seed in plan.to_project()
                )
                distinct = {run.folder: run for run in runs}
                dataclasses.replace(driver, program=projection).run(list(distinct.values()))


def search_program(plan: Plan) -> SearchProgram:
    config, images = plan.config, plan.images
    supernet = SUPERNETS[config.space].of(config, images.classes, environment.form_for(config))
    sampler = Sampler(plan.split, images.split_in_order, images.preprocessing, config.batch_size)
    return SearchProgram(Method.of(config, supernet), sampler, config.diagnostics)


def search_run(plan: Plan, seed: int) -> Run:
    return Run(
        f"{plan.label}, seed {seed}", seed, Numbers.of(plan.config, seed), plan.folder.run(seed)
    )


def search_driver(program: SearchProgram, plan: Plan) -> AbstractContextManager[Driver]:
    return driver_for(program, (plan.images.images, plan.images.labels), plan.config)


def _recorded_run(program: SearchProgram, plan: Plan, seed: int) -> Run:
    choices = [dataclasses.asdict(group) for group in program.method.supernet.choices]
    description = {"kind": plan.folder.kind, "label": plan.label, "seed": seed, "choices": choices}
    record = plan.identity, description, environment.describe(plan.config)
    begin = functools.partial(plan.folder.run(seed).begin, *record)
    return dataclasses.replace(search_run(plan, seed), begin=begin)


def _projection_run(program: ProjectionProgram, plan: Plan, seed: int, data: Any) -> Run:
    run, searched = search_run(plan, seed), plan.folder.run(seed)
    like = start.eval_shape(program.search, run.numbers, data)
    return dataclasses.replace(
        run,
        name=f"DARTS+PT on {run.name}",
        folder=searched.projection(program.tuning_epochs),
        inherit=functools.partial(_inherit, program, searched, like),
    )


def _inherit(program: ProjectionProgram, searched: RunFolder, like: Any, fresh: Any) -> Any:
    last = checkpoints.load(searched.checkpoints, like)
    if last is None:
        raise UserError(
            f"DARTS+PT needs the trained supernet, but {searched.checkpoints} is gone; restore "
            f"it, or delete {searched.path} to search again."
        )
    return program.inherit(fresh, last.program, int(last.steps))
