"""Where runs are done. None of this is part of a run's identity."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Literal, get_args

from beta_darts_jax.config.checks import (
    Count,
    Positive,
    Range,
    as_tuple,
    check_fields,
)
from beta_darts_jax.errors import UserError

Cluster = Literal["slurm", "local"]

_ONLY_SLURM = "partition", "minutes", "cpus", "memory_gb", "nodes", "sbatch"
_OWN_OPTIONS = {
    "array": "jobs",
    "partition": "partition",
    "time": "minutes",
    "gpus-per-node": "gpus",
    "cpus-per-task": "cpus",
    "mem": "memory-gb",
    "output": "job-folder",
    "error": "job-folder",
} | dict.fromkeys(("nodes", "ntasks", "ntasks-per-node"), "nodes")
"""Those of sbatch that a setting stands for."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClusterConfig:
    """Where to run. Unset: all runs in this process."""

    shard: str | None = None
    """I/N: do only part I of N, where I counts from 0 to N-1."""
    cluster: Cluster | None = None
    """Submit the runs as jobs to Slurm, or as processes on this machine, and wait for them."""
    jobs: Count = 1
    """The most jobs to divide the runs among."""
    gpus: Annotated[int, Range(int, 0, 1024)] = 0
    """For each job, on each of its nodes."""
    partition: str | None = None
    """Unset: Slurm's default."""
    minutes: Annotated[int, Range(int, 5, 525_600)] = 240
    """A job's time limit. Shortly before it, the job saves and goes back into the queue."""
    cpus: Count | None = None
    """For each job, on each of its nodes. Unset: Slurm's default."""
    memory_gb: Positive | None = None
    """For each job, on each of its nodes. Unset: Slurm's default."""
    nodes: Count = 1
    """The hosts that work together in each job."""
    sbatch: tuple[str, ...] = ()
    """Other options of sbatch, by their long names, as in account=lab qos=high exclusive"""
    job_folder: Path | None = None
    """For the jobs' scripts and logs; all nodes must see it. Unset: jobs/ in $BETA_DARTS_HOME."""

    def __post_init__(self) -> None:
        check_fields(self)
        object.__setattr__(self, "sbatch", as_tuple(self.sbatch))
        if self.partition is not None and not re.fullmatch(r"[\w.,+-]+", str(self.partition)):
            raise UserError(f"partition is {self.partition!r:.60}; give a name that sinfo lists.")
        self.sbatch_options()
        if self.shard is not None:
            parse_shard(self.shard)
            if self.cluster:
                raise UserError("cluster divides the runs among its jobs itself; drop --shard.")
        self._refuse_unused()

    def sbatch_options(self) -> dict[str, str | bool]:
        options = {}
        for text in map(str, self.sbatch):
            match = re.fullmatch(r"(?:--)?([a-z][a-z0-9_-]+)(?:=(.+))?", text)
            if not match or not text.isprintable():
                raise UserError(
                    f"sbatch has {text!r:.60}; give long options on one line, as in "
                    "--sbatch account=lab exclusive"
                )
            if (name := match[1].replace("_", "-")) in _OWN_OPTIONS:
                raise UserError(f"sbatch cannot set {name}; use --{_OWN_OPTIONS[name]}.")
            options[name] = match[2] or True
        return options

    def _refuse_unused(self) -> None:
        for name, value in vars(self).items():
            if name in ("shard", "cluster") or value == getattr(ClusterConfig, name):
                continue
            able = ("slurm",) if name in _ONLY_SLURM else get_args(Cluster)
            if self.cluster not in able:
                raise UserError(f"{name} needs --cluster {' or '.join(able)}; add that or drop it.")


def parse_shard(text: str) -> tuple[int, int]:
    """The shard's index and the number of shards."""
    match = re.fullmatch(r" *(\d{1,6}) */ *(\d{1,6}) *", str(text))
    if not match or int(match[1]) >= int(match[2]):
        raise UserError(
            f"shard is {text!r:.60}; give I/N with I from 0 to N-1, as in 0/2 and 1/2 for two."
        )
    return int(match[1]), int(match[2])
