"""Sets the driver to work on searches. Those that differ only in numbers share a driver."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from beta_darts_jax.bilevel.method import Method, Numbers
from beta_darts_jax.bilevel.program import SearchProgram
from beta_darts_jax.bilevel.projection import ProjectionProgram
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.curriculum import program as curriculum
from beta_darts_jax.data.sampling import Sampler, StreamedSampler
from beta_darts_jax.errors import UserError
from beta_darts_jax.records.folders import RunFolder
from beta_darts_jax.runs import checkpoints, environment
from beta_darts_jax.runs.driver import Driver, Run, driver_for
from beta_darts_jax.runs.loop import start
from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.spaces.supernet import SampledSupernet

AnySearch = SearchProgram | curriculum.CurriculumProgram
TRACED = {
    *Numbers._fields,
    *curriculum.Numbers._fields,
    "lambda_min",
    "lambda_max",
    "lambda_schedule",
}
"""The settings in which searches may differ and still share a compilation."""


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
                assert isinstance(program, SearchProgram)
                projection = ProjectionProgram(program, epochs)
                runs = (
                    _projection_run(projection, plan, seed, driver.data)
                    for plan in sharing
                    if plan.projection == epochs
                    for seed in plan.to_project()
                )
                distinct = {run.folder: run for run in runs}
                dataclasses.replace(driver, program=projection).run(list(distinct.values()))


def search_program(plan: Plan) -> AnySearch:
    config, images, space = plan.config, plan.images, SPACES[plan.config.space]
    supernet = space.load("supernet").of(config, images.classes, environment.form_for(config))
    has_stages = bool(config.curriculum)
    # CNAS splits its images at random.
    in_order = bool(images.in_memory and images.in_memory.split_in_order) and not has_stages
    streamed: Any = functools.partial(StreamedSampler, are_photos=not images.is_own)
    sampler = (Sampler if images.in_memory else streamed)(
        *(plan.split, in_order, images.preprocessing, plan.identity.settings["batch_size"]),
        space.walks_alpha_images,
    )
    if has_stages:
        assert isinstance(supernet, SampledSupernet)
        return curriculum.CurriculumProgram.of(config, supernet, sampler)
    return SearchProgram(Method.of(config, supernet), sampler, config.diagnostics)


def search_run(plan: Plan, seed: int) -> Run:
    config, stream = plan.config, None
    if not plan.images.in_memory:
        settings = {name: vars(config)[name] for name in ("batch_size", "epochs", "shuffle_labels")}
        stream = functools.partial(plan.images.stream, seed=seed, split=plan.split, **settings)
    numbers = (curriculum.Numbers if config.curriculum else Numbers).of(config, seed)
    return Run(f"{plan.label}, seed {seed}", seed, numbers, plan.folder.run(seed), stream=stream)


def search_driver(program: AnySearch, plan: Plan) -> AbstractContextManager[Driver]:
    if images := plan.images.in_memory:
        return driver_for(program, (images.images, images.labels), plan.config)
    counts = plan.split.weight_images, plan.split.alpha_images
    size = sum(min(program.sampler.batch_size, count) for count in counts)
    one_step = np.zeros((size, *plan.images.shape), np.uint8), np.zeros(size, np.int32)
    return driver_for(program, one_step, plan.config)


def _recorded_run(program: AnySearch, plan: Plan, seed: int) -> Run:
    choices = [dataclasses.asdict(group) for group in program.supernet.choices]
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
