"""The promises of shards, jobs and locks."""

import concurrent.futures
import contextlib
import dataclasses
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import jax
import psutil
import pytest

import beta_darts_jax as bd
from beta_darts_jax.api import cluster, sweeps
from beta_darts_jax.api.cluster import run_shard, submit
from beta_darts_jax.api.locking import writing
from beta_darts_jax.cli.main import main
from beta_darts_jax.data.search_sets import SearchSet
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.reports.shards import RunsFailed
from beta_darts_jax.runs.driver import Driver
from beta_darts_jax.runs.plan import Plan
from tests.reports.conftest import GROUP, START

GRID = {"methods": ("beta-darts", "beta-darts++"), "vary": ("lambda_max=5,50",), "control": False}
GRID_OPTIONS = shlex.split("--methods beta-darts beta-darts++ --vary lambda_max=5,50 --no-control")
CELL = "|skip_connect~0|+|none~0|skip_connect~1|+|none~0|none~1|skip_connect~2|"
AWKWARD = 'it\'s "100%j" $HOME'


@pytest.fixture(scope="module")
def unsharded(tiny, tmp_path_factory):
    return bd.compare(**tiny, **GRID, out=tmp_path_factory.mktemp("unsharded"))


@pytest.fixture
def pretend(monkeypatch):
    """Runs end at once. Lists each call's run folders; one with a file `bad` makes it fail."""
    calls = []

    def run(plans):
        runs = [plan.folder.run(seed) for plan in plans for seed in plan.config.seeds]
        calls.append(list(dict.fromkeys(run.path for run in runs)))
        if any((run.path.parent / f"bad-{run.path.name}").exists() for run in runs):
            raise MemoryError("out of memory")
        for plan in plans:
            for seed in plan.config.seeds:
                about = {"kind": plan.folder.kind, "label": "", "seed": seed}
                plan.folder.run(seed).begin(
                    plan.identity, about | {"choices": [vars(GROUP)]}, START
                )
                (plan.folder.run(seed).path / "result.json").touch()

    monkeypatch.setattr(sweeps, "_run", run)
    return calls


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """Stands in for Slurm, and refuses. Returns the file that it copies the script to."""
    (folder := tmp_path / "bin").mkdir()
    script = '#!/bin/sh\ncp "$1" "$0.copy"; echo "sbatch: error: invalid partition" >&2; exit 1\n'
    for name in ("sbatch", "srun"):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder / "sbatch.copy"


def assert_same_results(folder, expected):
    """Bit for bit on a CPU; elsewhere the size of a group changes the rounding."""
    ours, theirs = (
        {path.relative_to(root): path.read_text() for path in root.glob("*/seed-*/history.jsonl")}
        for root in (folder, expected)
    )
    assert len(ours) == 12 and ours.keys() == theirs.keys()
    assert ours == theirs or jax.default_backend() != "cpu"


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.02)


def test_an_interrupted_sweep_in_shards_equals_the_unsharded_one(
    unsharded, tiny, tiny_arguments, tmp_path, monkeypatch, interrupt_at, snapshot, capsys
):
    command = ["compare", *tiny_arguments[1:], *GRID_OPTIONS, "--out", str(tmp_path)]
    with monkeypatch.context() as patch:
        interrupt_at(patch, 7)
        assert main([*command, "--shard", "1/2"]) == 130
    assert main([*command, "--shard", "0/2"]) == 0
    printed = capsys.readouterr().out
    assert "Shard 0/2: 6 done." in printed and "without --shard" in printed
    assert main([*command, "--shard", "1/2", "--json"]) == 0
    assert [run["outcome"] for run in json.loads(capsys.readouterr().out)["runs"]] == ["done"] * 6

    assert_same_results(tmp_path, unsharded.folder)
    before = {path: snapshot(path) for path in tmp_path.glob("*/seed-*")}
    result = submit(bd.CompareConfig(**tiny, **GRID, out=tmp_path), cluster="local")
    assert result.variants.keys() == unsharded.variants.keys()
    assert before == {path: snapshot(path) for path in before}


@pytest.mark.slow
def test_a_killed_shard_loses_no_run_and_does_none_twice(
    unsharded, tiny_arguments, program_command, tmp_path, snapshot
):
    command = [*program_command, "compare", *tiny_arguments[1:], *GRID_OPTIONS, "--json"]
    command += ["--out", str(tmp_path), "--max-parallel=1", "--shard"]
    first = subprocess.Popen([*command, "0/2", "--checkpoint-seconds=0"], stdout=subprocess.PIPE)
    second = subprocess.Popen([*command, "1/2"], stdout=subprocess.PIPE)
    folder = tmp_path / next(iter(unsharded.variants.values())).search.folder.name
    wait_until((folder / "seed-1" / "history.jsonl").exists, first)
    first.kill()
    first.communicate()
    finished = snapshot(folder / "seed-0")

    again = json.loads(subprocess.check_output([*command, "0/2"]))["runs"]
    others = json.loads(second.communicate()[0])["runs"]
    assert [run["outcome"] for run in again + others] == ["already done"] + ["done"] * 11
    assert len({run["folder"] for run in again + others}) == 12
    assert snapshot(folder / "seed-0") == finished and not list(tmp_path.glob("*/.claim*"))
    assert_same_results(tmp_path, unsharded.folder)


@pytest.mark.parametrize("count", [1, 5, 20])
def test_shards_share_out_distinct_runs_evenly(tiny, tmp_path, monkeypatch, pretend, count):
    monkeypatch.chdir(tmp_path)
    same_root = tmp_path / "runs"
    configs = [
        bd.CompareConfig(**tiny, methods=("darts", "snas", "beta-darts++"), control=False),
        bd.SearchConfig(**tiny, seeds=(2, 3)),
        bd.CompareConfig(**tiny, methods=("darts",), seeds=(0, 4), control=False, out=same_root),
    ]
    shards = [run_shard(configs, f"{index}/{count}") for index in reversed(range(count))]

    done = [path for call in pretend for path in call]
    assert len(done) == len(set(done)) == len(list(tmp_path.rglob("result.json"))) == 11
    sizes = [len(shard.runs) for shard in shards]
    assert max(sizes) - min(sizes) <= 1
    assert count > 1 or list(map(len, pretend)) == [8, 3]  # Only SNAS has a step of its own.
    for shard in shards:
        again = run_shard(configs, f"{shard.index}/{count}").runs
        assert again == tuple(dataclasses.replace(r, outcome="already done") for r in shard.runs)


def test_a_long_run_counts_for_more(tiny, tmp_path, pretend):
    long = bd.SearchConfig(**tiny | {"epochs": 24}, out=tmp_path / "long")
    short = bd.SearchConfig(**tiny, seeds=range(4), out=tmp_path / "short")
    assert [len(run_shard([long, short], f"{i}/2").runs) for i in range(2)] == [1, 4]


def test_a_trainings_seeds_reach_the_driver_together(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr("beta_darts_jax.runs.training.run_trainings", seen.extend)
    config = bd.TrainConfig(architecture=CELL, seeds=range(4), out=tmp_path)
    run_shard([config, config], "1/2")
    assert [plan.to_train() for plan in seen] == [[2, 3]]


def test_a_run_with_two_derivations_stays_in_one_shard(tiny, tmp_path, pretend):
    plain = bd.SearchConfig(**tiny, seeds=(0, 1), out=tmp_path)
    projected = dataclasses.replace(plain, derivation="perturbation")
    parts = sweeps.divide(sweeps.Sweep.of([plain, projected]).tasks, 2)
    assert [[p.config.derivation for p in task.plans] for (task,) in parts.values()] == [
        ["argmax", "perturbation"]
    ] * 2


def test_configs_that_clash_are_refused_before_any_runs(tiny, tmp_path, pretend):
    configs = [bd.SearchConfig(**tiny, lambda_max=each, out=tmp_path) for each in (1, 2)]
    with pytest.raises(bd.UserError, match=r"lambda_max 1\.0, not 2\.0"):
        run_shard(configs, "0/2")
    assert not pretend and not list(tmp_path.iterdir())


def test_a_failure_stops_no_other_run(tiny_arguments, tmp_path, pretend, capsys):
    (tmp_path / "bad-seed-2").touch()
    seeds = map(str, range(8))
    assert main([*tiny_arguments, "--seeds", *seeds, "--out", str(tmp_path), "--shard=0/1"])
    last = capsys.readouterr().err.splitlines()[-1]
    assert "seed-2: MemoryError: out of memory" in last
    assert len(list(tmp_path.glob("seed-[!2]/result.json"))) == 7
    assert len(pretend[-1]) == 4  # Still side by side.


def test_a_damaged_checkpoint_stops_no_other_run(tiny, tmp_path, monkeypatch, interrupt_at):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 4)
        bd.search(**tiny, out=tmp_path)
    for path in (tmp_path / "seed-0").glob("checkpoints/*/state/_METADATA"):
        path.write_text("{")
    with pytest.raises(RunsFailed, match="checkpoints cannot be read") as caught:
        run_shard(bd.SearchConfig(**tiny, seeds=(0, 1), out=tmp_path), "0/1")
    assert [run.folder.name for run in caught.value.failures] == ["seed-0"]
    assert (tmp_path / "seed-1" / "result.json").exists()


def test_a_held_run_is_refused_by_a_command_and_skipped_by_a_shard(
    tiny, tmp_path, pretend, snapshot
):
    config = bd.SearchConfig(**tiny, seeds=(0, 1, 2), out=tmp_path)
    with writing([Plan.of(dataclasses.replace(config, seeds=[1]))]):
        before = snapshot(tmp_path).keys()
        with pytest.raises(bd.UserError, match=r"Another process is writing to .*seed-1"):
            bd.search(config)
        with pytest.raises(bd.UserError, match="with other settings"):
            bd.search(config, seeds=[7], lambda_max=1)
        assert snapshot(tmp_path).keys() == before
        report = run_shard(config, "0/1")
    assert [run.outcome for run in report.runs] == ["done", "skipped", "done"]
    assert "seed-1: another process" in str(report) and not (tmp_path / "seed-1").exists()


def test_a_run_that_ends_just_before_its_claim_is_not_redone(tiny, tmp_path, pretend, monkeypatch):
    config, claiming = bd.SearchConfig(**tiny, out=tmp_path), sweeps.claiming

    def overtaken(plans):
        sweeps._run(plans)
        return claiming(plans)

    monkeypatch.setattr(sweeps, "claiming", overtaken)
    assert run_shard(config, "0/1").runs[0].outcome == "already done" and len(pretend) == 1


@pytest.mark.parametrize("settings_differ", [False, True])
def test_of_those_who_start_together_one_gets_the_run(tmp_path, settings_differ):
    together = threading.Barrier(6)

    def gets_it(index):
        identity = Identity({"epochs": index * settings_differ}, {"fingerprint": ""})
        claim = SearchFolder(tmp_path).claiming(identity, [index * settings_differ])
        with contextlib.ExitStack() as stack:
            together.wait()
            try:
                return not stack.enter_context(claim)
            except bd.UserError:
                return False
            finally:
                together.wait()

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(gets_it, range(6))) == 1


def test_a_claim_takes_one_open_file_and_ends_with_its_process(tmp_path):
    script = (
        "import sys, pathlib; from beta_darts_jax.records.folders import *\n"
        "folder = SearchFolder(pathlib.Path(sys.argv[1]))\n"
        "with folder.claiming(Identity({}, {'fingerprint': ''}), range(5000)): input('held\\n')"
    )
    folder, identity = SearchFolder(tmp_path), Identity({}, {"fingerprint": ""})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        assert len(folder.held(identity)) == 5000 and psutil.Process(holder.pid).num_fds() < 20
        holder.kill()
    assert not folder.held(identity) and not list(tmp_path.glob(".claim*"))


def test_submitting_again_waits_for_the_earlier_job(tiny, tmp_path, sbatch, monkeypatch):
    config = bd.SearchConfig(**tiny, out=tmp_path / "out")
    with contextlib.ExitStack() as earlier_job:
        earlier_job.enter_context(writing([Plan.of(config)]))
        monkeypatch.setattr(cluster.time, "sleep", lambda _: earlier_job.close())
        with pytest.raises(RunsFailed, match="the process that held it has stopped"):
            submit(config)
    assert not sbatch.exists()


def test_the_script_asks_for_the_resources_and_keeps_text_as_text(
    tiny, tmp_path, sbatch, monkeypatch
):
    (tmp_path / AWKWARD).mkdir()
    monkeypatch.chdir(tmp_path / AWKWARD)
    text, logs = "a 'b' $(c) 5%", tmp_path / "it's $HOME"
    resources = {"jobs": 2, "gpus": 4, "cpus": 3, "memory_gb": 1.5, "minutes": 30, "nodes": 2}
    with pytest.raises(bd.UserError, match=r"Slurm refused the jobs \(.*invalid partition"):
        submit(
            bd.SearchConfig(**tiny, seeds=range(3)),
            **resources | {"partition": "gpu", "job_folder": logs},
            sbatch=[f"comment={text}", "--exclusive"],
        )
    lines = sbatch.read_text().splitlines()
    options = {shlex.split(line)[1] for line in lines if line.startswith("#SBATCH")}
    expected = "array=0-1%2 gpus-per-node=4 cpus-per-task=3 mem=1536M time=30 nodes=2 partition=gpu"
    assert {f"--{each}" for each in [*expected.split(), "exclusive", f"comment={text}"]} < options
    assert Path(shlex.split(lines[-1])[-1]).parent == logs and "100%j" not in "".join(lines)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--shard 2/2", "I from 0 to N-1"),
        ("--shard 0/0", "I from 0 to N-1"),
        ("--shard 1", "I from 0 to N-1"),
        ("--shard 0/2 --cluster local", "drop --shard"),
        ("--jobs 2", "jobs needs --cluster slurm or local"),
        ("--cluster local --minutes 10", "minutes needs --cluster slurm;"),
        ("--cluster slurm --jobs 0", "jobs is 0"),
        ("--cluster slurm --partition 'a\nb'", "sinfo"),
        ("--cluster slurm --sbatch 'qos=a\nb'", "on one line"),
        ("--cluster slurm --sbatch time=5", "use --minutes"),
        ("--cluster slurm --job-folder 5%j", "another --job-folder"),
        ("--cluster slurm --distributed", "give --nodes"),
        ("--cluster slurm --data nowhere", "nowhere"),
    ],
)
def test_mistakes_are_named_before_anything_is_submitted(
    tiny_arguments, tmp_path, monkeypatch, sbatch, capsys, options, message
):
    monkeypatch.chdir(tmp_path)
    assert main([*tiny_arguments, *shlex.split(options)]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["bin"] and not sbatch.exists()


def test_a_missing_slurm_or_submitit_is_named(tiny, tmp_path, monkeypatch):
    config = bd.SearchConfig(**tiny, out=tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(bd.UserError, match="no Slurm here"):
        submit(config)
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(bd.UserError, match=r"\[slurm\] extra"):
        submit(config)


def test_local_jobs_do_what_is_missing(unsharded, tiny, tmp_path, monkeypatch):
    (tmp_path / AWKWARD).mkdir()
    monkeypatch.chdir(tmp_path / AWKWARD)
    config = bd.SearchConfig(**tiny, seeds=(0, 1), out=Path("out"))
    run_shard(config, "0/2")
    monkeypatch.setattr(Driver, "run", None)  # No step is taken in this process.
    gpus = int(jax.default_backend() == "gpu")
    (result,) = submit([config], cluster="local", jobs=2, gpus=gpus, job_folder=tmp_path / "jobs")

    assert len(list(tmp_path.glob("jobs/*/*_submitted.pkl"))) == 1
    expected = unsharded.variants["beta-darts++, lambda_max=50"].search.runs[:2]
    assert result.runs == expected or jax.default_backend() != "cpu"


@pytest.mark.slow
def test_a_local_job_outlives_the_wait_is_requeued_and_saves_when_stopped(
    tiny_arguments, program_command, tmp_path, ctrl_c_works
):
    (tmp_path / "mine.py").write_text("def squares(alpha): return (alpha['cell'] ** 2).mean()")
    command = [*program_command, *tiny_arguments, "--epochs=3000", "--out=out", "--cluster=local"]
    command += ["--regularizer=mine.py:squares", "--job-folder=jobs", "--checkpoint-seconds=1"]
    run = SearchFolder(tmp_path / "out").run(0)

    def saved_step():
        return max((int(p.name) for p in run.checkpoints.glob("*") if p.name.isdigit()), default=0)

    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **options) as waiting:
        notice = next(line for line in waiting.stderr if "saves and stops" in line)
        job = psutil.Process(int(re.search(r"kill (\d+)", notice)[1]))
        try:
            wait_until(saved_step, waiting)
            job.children()[0].send_signal(signal.SIGUSR2)
            wait_until(lambda: len(run.manifest()["starts"]) == 2, waiting)
            os.killpg(waiting.pid, signal.SIGINT)  # As a terminal does.
            assert waiting.wait() == 130
            step, (worker,) = saved_step(), job.children()
            while saved_step() == step:
                assert worker.is_running()
                time.sleep(0.02)
        finally:
            job.terminate()
        worker.wait()
    (log,) = tmp_path.glob("jobs/*/*.err")
    assert log.read_text().count("the runs are saved") == 2 and not run.has_result


def test_submitting_reads_the_data_once(tiny, pretend, tmp_path, monkeypatch):
    configs = [bd.SearchConfig(**tiny, lambda_max=n, out=tmp_path / str(n)) for n in (1, 2, 3)]
    run_shard(configs, "0/1")
    opened, open_images = [], SearchSet.open
    monkeypatch.setattr(SearchSet, "open", lambda *a: opened.append(a) or open_images(*a))
    monkeypatch.setattr(sweeps, "search_result", lambda plan: plan.folder.path)
    assert submit(configs, cluster="local") == [each.out for each in configs]
    assert len(opened) == 1
