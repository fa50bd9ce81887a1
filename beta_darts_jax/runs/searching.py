"""Sets the driver to work on a search."""

import dataclasses
from collections.abc import Sequence

import jax

from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.data.image_set import ImageSet
from beta_darts_jax.data.splits import ProxySplit
from beta_darts_jax.errors import UserError
from beta_darts_jax.layers.backend import default_form, default_precision
from beta_darts_jax.records.folders import Identity, SearchFolder
from beta_darts_jax.runs import environment
from beta_darts_jax.runs.driver import Driver, Run
from beta_darts_jax.bilevel.program import SearchProgram
from beta_darts_jax.spaces import SPACES


def search_program(config: SearchConfig, images: ImageSet, split: ProxySplit) -> SearchProgram:
    form = config.form or default_form()
    if form == "tuned" and jax.default_backend() != "cpu":
        raise UserError(f"form is tuned, which runs only on a CPU; use plain on this device.")
    supernet = SPACES[config.space](images.classes, config.channels, config.layers, form)
    return SearchProgram(
        supernet,
        split,
        images.split_in_order,
        images.preprocessing,
        config.batch_size,
        config.epochs,
    )


def run_searches(
    config: SearchConfig,
    images: ImageSet,
    split: ProxySplit,
    identity: Identity,
    folder: SearchFolder,
    seeds: Sequence[int],
) -> None:
    """Runs `seeds` of a resolved config to their end."""
    environment.cache_compilations()
    program = search_program(config, images, split)
    precision = config.precision or default_precision()
    config = dataclasses.replace(config, form=program.supernet.form, precision=precision)
    start = environment.describe() | {"config": dataclasses.asdict(config)}
    choices = [dataclasses.asdict(group) for group in program.supernet.choices]
    runs = [Run(seed, program.numbers(config, seed), folder.run(seed)) for seed in seeds]
    for run in runs:
        run.folder.begin(identity, {"kind": "search", "seed": run.seed, "choices": choices}, start)

    # The caller's JAX settings must not change what a seed means.
    with jax.default_matmul_precision(precision), jax.enable_x64(False):
        data = jax.device_put((images.images, images.labels))
        Driver(program, data, config.checkpoint_seconds, config.max_parallel).run(runs)
