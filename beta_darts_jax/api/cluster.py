"""`run_shard` and `submit`, for one config or a list of them."""

import dataclasses
import importlib.util
import os
import time
from collections.abc import Iterable
from typing import Any

from beta_darts_jax.api.searches import compare, search
from beta_darts_jax.api.sweeps import Config, Sweep, Task, carry_out, divide
from beta_darts_jax.api.trainings import train
from beta_darts_jax.config.checks import as_tuple
from beta_darts_jax.config.cluster import ClusterConfig, parse_shard
from beta_darts_jax.config.compare import CompareConfig
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note
from beta_darts_jax.reports.shards import RunsFailed, ShardReport

Configs = Config | Iterable[Config]

_POLL_SECONDS = 5


def execute(configs: Configs, where: ClusterConfig) -> Any:
    """What the commands do: one shard, a submission, or else everything in this process."""
    if where.shard is not None:
        return run_shard(configs, where.shard)
    if where.cluster:
        return submit(configs, where)
    return _shaped_like(configs, list(map(_result, _listed(configs))))


def run_shard(configs: Configs, shard: str) -> ShardReport:
    """Does one part of the runs, and skips those that are done or that another process holds.

    Args:
        configs: Of searches, comparisons and trainings. Every shard must get the same ones.
        shard: "I/N", for part I of N. I counts from 0.

    Raises:
        UserError: For a bad setting, file or folder, before any run starts.
        RunsFailed: If some runs failed, once the others are done.
    """
    index, count = parse_shard(shard)
    sweep = Sweep.of(_listed(configs))
    sweep.write_listings()
    report = ShardReport(index, count, tuple(carry_out(divide(sweep.tasks, count).get(index, []))))
    if failures := [run for run in report.runs if run.outcome == "failed"]:
        note(str(report))
        raise RunsFailed(failures)
    return report


def submit(configs: Configs, where: ClusterConfig | None = None, /, **changes: Any) -> Any:
    """Has jobs do the runs that are missing, and waits for them.

    Args:
        configs: Of searches, comparisons and trainings.
        where: The cluster and the jobs' resources; one job under Slurm if omitted.
        **changes: Fields of `ClusterConfig` to replace, as in `submit(configs, jobs=8, gpus=1)`.

    Returns:
        What `search`, `compare` or `train` returns; for a list of configs, a list of those.

    Raises:
        UserError: For a bad setting, file or folder, before anything is submitted.
        RunsFailed: If some runs failed, once the others are done.
    """
    where = dataclasses.replace(where or ClusterConfig(cluster="slurm"), **changes)
    if not where.cluster:
        raise UserError("cluster is None; choose one of 'slurm', 'local'.")
    if not importlib.util.find_spec("submitit"):
        raise UserError(
            "Submitting needs submitit; run `pip install submitit`, or install the [slurm] extra."
        )
    # Otherwise importing it closes all of the process's log handlers, and adds one for stdout.
    os.environ.setdefault("SUBMITIT_LOG_LEVEL", "NOCONFIG")
    from beta_darts_jax.api.jobs import run_jobs

    listed = _listed(configs)
    if any(config.distributed or config.coordinator for config in listed):
        raise UserError("A job finds its own hosts; give --nodes, not --distributed or the like.")
    sweep = Sweep.of(listed)
    missing = [task for task in sweep.tasks if not task.is_done]
    parts = list(divide([task for task in missing if not task.is_held], where.jobs).values())
    sweep.write_listings()
    causes = run_jobs(listed, parts, where) if parts else {}
    _wait_for_others(missing)
    unknown = "the process that held it has stopped"
    if lost := [task for task in missing if not task.is_done]:
        raise RunsFailed([task.report("failed", causes.get(task.path, unknown)) for task in lost])
    return _shaped_like(configs, [read() for read in sweep.readers])


def _wait_for_others(tasks: list[Task]) -> None:
    """Such as the jobs of an earlier submission."""
    for task in tasks:
        if not task.is_done and task.is_held:
            note(f"Waiting for the process that is working on {task.path}.")
            while not task.is_done and task.is_held:
                time.sleep(_POLL_SECONDS)


def _result(config: Config) -> Any:
    if isinstance(config, CompareConfig):
        return compare(config)
    return search(config) if isinstance(config, SearchConfig) else train(config)


def _listed(configs: Configs) -> tuple[Config, ...]:
    for config in (listed := as_tuple(configs)):
        if not isinstance(config, Config):
            raise UserError(f"{config!r:.60} is not a SearchConfig, CompareConfig or TrainConfig.")
    return listed


def _shaped_like(configs: Configs, results: list[Any]) -> Any:
    return results[0] if isinstance(configs, Config) else results
