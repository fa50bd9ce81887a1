"""Sets the driver to work on a search."""

import contextlib
import dataclasses
from collections.abc import Iterator

import jax

from beta_darts_jax.bilevel.program import SearchProgram
from beta_darts_jax.config.search import Form, Precision, SearchConfig
from beta_darts_jax.data.image_set import ImageSet
from beta_darts_jax.data.splits import ProxySplit
from beta_darts_jax.errors import UserError
from beta_darts_jax.layers.backend import default_form, default_precision
from beta_darts_jax.records.folders import Identity, SearchFolder
from beta_darts_jax.runs import environment
from beta_darts_jax.runs.driver import Driver, Run
from beta_darts_jax.spaces import SPACES


def run_searches(
    config: SearchConfig,
    images: ImageSet,
    split: ProxySplit,
    identity: Identity,
    folder: SearchFolder,
) -> None:
    """Takes each seed of a resolved config to its result."""
    with search_driver(config, images, split, folder) as (driver, runs):
        form, precision = _execution(config)
        in_full = dataclasses.replace(config, form=form, precision=precision)
        start = environment.describe() | {"config": dataclasses.asdict(in_full)}
        choices = [dataclasses.asdict(group) for group in SPACES[config.space].choices]
        for run in runs:
            run.folder.begin(
                identity, {"kind": "search", "seed": run.seed, "choices": choices}, start
            )
        driver.run(runs)


@contextlib.contextmanager
def search_driver(
    config: SearchConfig, images: ImageSet, split: ProxySplit, folder: SearchFolder
) -> Iterator[tuple[Driver, list[Run]]]:
    """The driver, and the runs that have no result yet, under the JAX settings that they need."""
    form, precision = _execution(config)
    supernet = SPACES[config.space](images.classes, config.channels, config.layers, form)
    program = SearchProgram(
        supernet,
        split,
        images.split_in_order,
        images.preprocessing,
        config.batch_size,
        config.epochs,
    )
    runs = [Run(seed, program.numbers(config, seed), folder.run(seed)) for seed in config.seeds]
    environment.cache_compilations()
    with (
        jax.default_matmul_precision(precision),
        # The caller's JAX settings must not change what a seed means.
        jax.enable_x64(False),
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
    ):
        data = jax.device_put((images.images, images.labels))
        driver = Driver(program, data, config.checkpoint_seconds, config.max_parallel)
        yield driver, [run for run in runs if not run.folder.has_result]


def _execution(config: SearchConfig) -> tuple[Form, Precision]:
    if config.form == "tuned" and default_form() != "tuned":
        raise UserError("form is tuned, which runs only on a CPU; use plain on this device.")
    return config.form or default_form(), config.precision or default_precision()
