"""Fifty `kill -9`s lose at most the steps since the last checkpoint, and change no result."""

import json
import random
import signal
import subprocess
import time

import chex
import numpy as np
import pytest

from beta_darts_jax.runs import checkpoints

pytestmark = pytest.mark.slow
NETWORK = ["--channels=2", "--layers=1", "--image-size=8", "--batch-size=16"]
SEARCH = ["search", *NETWORK, "--data-fraction=0.0016", "--alpha-lr=0.01"]
RUNS = {
    "search": (17, [*SEARCH, "--epochs=3", "--seeds", "0", "1"]),
    "cnas": (17, [*SEARCH, "--epochs=5", "--method=cnas", "--samples=3"]),
    "training": (16, ["train", "9930", *NETWORK, "--epochs=4", "--data=images.npz"]),
}


def saved_steps(folder):
    """Each whole checkpoint, as its seed and step."""
    paths = folder.glob("seed-*/checkpoints/*")
    return {(path.parts[-3], int(path.name)) for path in paths if path.name.isdecimal()}


def latest(saved):
    return dict(sorted(saved))


def outcome(folder):
    """All that the runs leave, but for times."""
    found = {}
    for run in folder.glob("seed-*"):
        for path in run.glob("[!.]*.*"):
            if path.suffix == ".npz":
                found[run.name, path.name] = {k: v.tobytes() for k, v in np.load(path).items()}
            elif path.name == "run.json":
                found[run.name, path.name] = json.loads(path.read_bytes()) | {"starts": None}
            elif path.name != "cost.json":
                found[run.name, path.name] = path.read_bytes()
    return found


def last_state(folder):
    return checkpoints.read(folder / "seed-0" / "checkpoints")


def watch(process, folder, seen, saves, seconds):
    """Adds checkpoints to `seen` until `saves` are new, and then for `seconds` longer."""
    wanted, deadline = len(seen) + saves, None
    while process.poll() is None and not (deadline and time.monotonic() > deadline):
        seen |= saved_steps(folder)
        if len(seen) >= wanted:
            deadline = deadline or time.monotonic() + seconds
        time.sleep(0.005)


@pytest.mark.parametrize("kind", RUNS)
def test_kills_at_random_moments(kind, program_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = np.random.default_rng(0).integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
    np.savez("images.npz", images=images, labels=np.arange(60) % 3)
    (kills, arguments), rng = RUNS[kind], random.Random(kind)
    command, reference = [*program_command, *arguments], tmp_path / "reference"
    subprocess.run([*command, f"--out={reference}"], check=True)

    def assert_ended_well(process, folder):
        assert process.returncode == 0
        assert outcome(folder) == outcome(reference)
        chex.assert_trees_all_equal(last_state(folder), last_state(reference))

    folder, stopped_at = tmp_path / "killed", []
    while len(stopped_at) < kills:
        seen, at_start = saved_steps(folder), saved_steps(folder)
        with subprocess.Popen([*command, f"--out={folder}", "--checkpoint-seconds=0"]) as process:
            # With no save to wait for, the moment falls in the start-up or the restoring.
            saves = rng.randrange(5)
            watch(process, folder, seen, saves, rng.uniform(0, 1 if saves else 15))
            process.kill()
        assert all(step > latest(at_start).get(seed, 0) for seed, step in seen - at_start)
        assert all(latest(saved_steps(folder))[seed] >= step for seed, step in seen)
        if process.returncode == -signal.SIGKILL:
            stopped_at.append(latest(saved_steps(folder)))
        else:
            assert_ended_well(process, folder)
            folder = tmp_path / f"killed-after-{len(stopped_at)}-{folder.name}"
    assert_ended_well(subprocess.run([*command, f"--out={folder}"]), folder)
    print("Killed with these steps saved:", *stopped_at, sep="\n")
    assert len(set(map(str, stopped_at))) > kills // 3
