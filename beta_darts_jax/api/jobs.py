"""Hands parts of a sweep to submitit, and waits for them."""

import contextlib
import dataclasses
import os
import pickle
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from beta_darts_jax.api.extensions import adopt, extensions
from beta_darts_jax.api.sweeps import Config, Sweep, Task, carry_out
from beta_darts_jax.config.cluster import ClusterConfig
from beta_darts_jax.config.functions import first_line
from beta_darts_jax.config.home import home
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note, progress_bar
from beta_darts_jax.reports.shards import RunOutcome

_MOST_TIMEOUTS = 100
_YEAR_MINUTES = 525_600


@dataclasses.dataclass
class Work(submitit.helpers.Checkpointable):
    """One job. The run folders hold all its state, so after a requeue it simply starts again."""

    configs: bytes
    """Pickled with the extensions, and apart from the rest, since they may need `import_path`."""
    keys: set[tuple[Path, str]]
    environment: dict[str, str]
    directory: Path = dataclasses.field(default_factory=Path.cwd)
    import_path: list[str] = dataclasses.field(default_factory=sys.path.copy)

    def __call__(self) -> list[RunOutcome]:
        os.chdir(self.directory)
        os.environ.update(self.environment)
        sys.path += [entry for entry in self.import_path if entry not in sys.path]
        # submitit outlives SIGTERM, which leaves it to Slurm to end or requeue the job.
        if submitit.JobEnvironment().cluster == "local":
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        configs, registered = pickle.loads(self.configs)
        adopt(registered)
        sweep = Sweep.of(configs)
        tasks = [task for task in sweep.tasks if task.key in self.keys]
        if len(tasks) < len(self.keys):
            raise UserError("The data or a function has changed since this job was submitted.")
        outcomes = carry_out(tasks)
        note("\n".join(map(str, outcomes)))
        return outcomes


def run_jobs(
    configs: Sequence[Config], parts: Sequence[Sequence[Task]], config: ClusterConfig
) -> dict[Path, str]:
    """Does each part in a job. Returns the causes of failures, by the runs' folders."""
    pickled = _pickled(configs, config.nodes)
    works = [
        Work(pickled, {task.key for task in part}, _environment(config, index))
        for index, part in enumerate(parts)
    ]
    executor = _executor(config)
    try:
        with _interrupts_blocked():
            jobs = executor.submit_array(works)
    except FailedJobError as error:
        refusal = " ".join(str(error).split())
        raise UserError(
            f"Slurm refused the jobs ({refusal:.300}); change their options."
        ) from error

    ids = dict.fromkeys(job.job_id.partition("_")[0] for job in jobs)
    stop = f"`{'scancel' if config.cluster == 'slurm' else 'kill'} {' '.join(ids)}`"
    note(
        f"Submitted. Runs: {sum(map(len, parts))}; jobs: {len(jobs)}; GPUs in each: "
        f"{config.gpus * config.nodes}; logs: {executor.folder}\n"
        f"The jobs go on without this command; {stop} saves and stops them."
    )
    try:
        _wait(jobs)
    except KeyboardInterrupt:
        note(f"The jobs go on; {stop} saves and stops them.")
        raise
    return {
        folder: cause
        for job, part in zip(jobs, parts, strict=True)
        for folder, cause in _failures(job, part).items()
    }


def _pickled(configs: Sequence[Config], nodes: int) -> bytes:
    sent = [dataclasses.replace(config, distributed=nodes > 1) for config in configs]
    try:
        return cloudpickle.dumps((sent, extensions()))
    except (pickle.PicklingError, TypeError) as error:
        raise UserError(
            f"A function cannot be sent to a job ({first_line(error)}); give it as FILE.py:NAME."
        ) from error


def _environment(config: ClusterConfig, job: int) -> dict[str, str]:
    if config.cluster == "local" and config.gpus:
        first, stop = job * config.gpus, (job + 1) * config.gpus
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = list(map(str, range(stop))) if visible is None else re.findall("[^, ]+", visible)
        if len(names) < stop:
            raise UserError(f"CUDA_VISIBLE_DEVICES is {visible!r}; lower --jobs or --gpus to fit.")
        return {"CUDA_VISIBLE_DEVICES": ",".join(names[first:stop])}
    if config.nodes > 1 and config.gpus:  # Under Slurm, JAX would give each process one GPU.
        return {"JAX_LOCAL_DEVICE_IDS": ",".join(map(str, range(config.gpus)))}
    return {}


def _executor(config: ClusterConfig) -> submitit.Executor:
    executor: submitit.Executor
    if config.cluster == "local":
        executor = submitit.LocalExecutor(_new_folder(config))
        executor.update_parameters(timeout_min=_YEAR_MINUTES)
        return executor
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("There is no Slurm here; use a login node, --cluster local or --shard.")
    executor = submitit.SlurmExecutor(_new_folder(config), _MOST_TIMEOUTS)
    executor.update_parameters(
        job_name="beta-darts",
        partition=config.partition,
        time=config.minutes,
        nodes=config.nodes,
        ntasks_per_node=1,
        gpus_per_node=config.gpus or None,
        cpus_per_task=config.cpus,
        srun_args=config.cpus and [f"--cpus-per-task={config.cpus}"],  # Slurm 22 needs both.
        mem=config.memory_gb and f"{max(1, round(1024 * config.memory_gb))}M",
        wckey=None,
        additional_parameters={"requeue": True} | config.sbatch_options(),
    )
    return executor


def _new_folder(config: ClusterConfig) -> str:
    """It is the one path in the job's script. The others travel in the pickle."""
    root = Path(config.job_folder or home() / "jobs").expanduser().absolute()
    if re.search(r"[%\\]", str(root)) or not str(root).isprintable():
        raise UserError(
            f"Logs cannot go to {str(root)!r}, as %, \\ and control characters have a meaning in "
            "their names; give another --job-folder."
        )
    root.mkdir(parents=True, exist_ok=True)
    return tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=root)


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Local jobs inherit this, so that Ctrl-C ends only the wait."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _wait(jobs: Sequence[Any]) -> None:
    with progress_bar("Waiting", total=len(jobs), unit="job") as bar:
        while jobs := [job for job in jobs if not job.done()]:
            bar.update(bar.total - len(jobs) - bar.n)
            time.sleep(1)
        bar.update(bar.total - bar.n)


def _failures(job: Any, part: Sequence[Task]) -> dict[Path, str]:
    try:
        outcomes = job.results()[0]
    except UncompletedJobError:
        cause = f"job {job.job_id} ended early; see {job.paths.stderr}"
        return {task.path: cause for task in part}
    return {run.folder: run.cause for run in outcomes if run.outcome == "failed"}
