"""Several devices and several hosts compute what one device does."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.layers.backend import compiler_options
from beta_darts_jax.runs import checkpoints
from beta_darts_jax.runs.devices import mesh_for, whole_rows

# Batches of 15, 15 and 10 divide evenly over neither two devices nor four.
SMALL = {"channels": 2, "layers": 1, "image_size": 8, "form": "plain"}
SEARCH = SMALL | {"batch_size": 15, "data_fraction": 0.0016, "epochs": 20, "alpha_lr": 0.01}
FLOOD_LEVEL = 2.25
KINDS = {
    "search": SEARCH | {"flood_level": FLOOD_LEVEL, "weight_lr": 0.1, "clip_norm": 0.5},
    "cnas": SEARCH | {"method": "cnas", "epochs": 15, "samples": 2},
    "train": SMALL | {"architecture": "DARTS_V2", "layers": 3, "batch_size": 301, "epochs": 2},
}
SLOW = pytest.mark.slow


def launch(kind, out, devices, **changes):
    flags = f"--xla_force_host_platform_device_count={devices}"
    settings = json.dumps(KINDS[kind] | {"out": str(out), "seeds": [0, 1]} | changes)
    return subprocess.Popen(
        [sys.executable, Path(__file__).with_name("placed.py"), kind, settings],
        env=os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def launch_hosts(kind, out, second=(), **changes):
    """Two processes on loopback, with two devices each."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        changes |= {"coordinator": f"127.0.0.1:{free.getsockname()[1]}", "hosts": 2}
    own = {"host_index": 0}, {"host_index": 1, **dict(second)}
    return [launch(kind, out, 2, **changes | each) for each in own]


def printed(process):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return json.loads(output.splitlines()[-1])


def last_state(folder):
    return checkpoints.read(folder / "checkpoints")


def assert_same_states(folder, reference, seeds):
    for seed in seeds:
        with jax.enable_x64(True):
            states = [last_state(each / f"seed-{seed}") for each in (folder, reference)]
        pairs = list(zip(*map(jax.tree.leaves, states), strict=True))
        assert any(found.dtype == np.float64 for found, _ in pairs)
        for found, expected in pairs:
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    root = tmp_path_factory.mktemp("one")

    def folder(kind):
        if not (root / kind).exists():
            assert printed(launch(kind, root / kind, 1, seeds=[0, 1, 2]))["compiled"][0] == [
                [1, 1],
                [],
            ]
        return root / kind

    return folder


@pytest.mark.parametrize(
    ("devices", "runs", "shape", "lanes"),
    [
        *((1, 5, (1, 1), 5), (4, 1, (1, 4), 1), (4, 3, (4, 1), 4)),
        *((8, 3, (4, 2), 4), (6, 2, (2, 3), 2), (4, 9, (4, 1), 12)),
    ],
)
def test_runs_are_spread_before_batches_are_split(devices, runs, shape, lanes):
    mesh = mesh_for(jax.devices()[:1] * devices, runs)
    assert (mesh.devices.shape, whole_rows(mesh, runs)) == (shape, lanes)


def test_xla_knows_the_deterministic_options():
    options = compiler_options(deterministic=True)
    assert options.keys() > compiler_options().keys()
    assert jax.jit(abs, compiler_options=options)(-2.0) == 2


@SLOW
def test_the_search_floods_some_steps_and_clips_them(on_one_device):
    lines = (on_one_device("search") / "seed-0" / "history.jsonl").read_text().splitlines()
    history = list(map(json.loads, lines))
    losses = [epoch["train_loss"] for epoch in history]
    assert min(losses) < FLOOD_LEVEL < max(losses) and history[0]["gradient_norm"] > 0.5


@SLOW
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("seeds", "shape", "form"),
    [([0], [1, 4], "tuned"), ([0, 1], [2, 2], "plain"), ([0, 1, 2], [4, 1], "tuned")],
)
def test_four_devices_compute_what_one_does(on_one_device, tmp_path, kind, seeds, shape, form):
    ((mesh, exchanges),) = printed(launch(kind, tmp_path, 4, seeds=seeds, form=form))["compiled"]
    assert mesh == shape and ("all-reduce" in exchanges) == (shape[1] > 1)
    # Any other exchange involves all rows, and would hang once one run has ended.
    assert set(exchanges) <= {"all-reduce", "all-gather"}
    assert_same_states(tmp_path, on_one_device(kind), seeds)


@pytest.mark.parametrize("kind", KINDS)
@SLOW
def test_two_hosts_compute_what_one_device_does(on_one_device, tmp_path, kind):
    first, second = map(printed, launch_hosts(kind, tmp_path, checkpoint_seconds=3))
    assert first == second and first["compiled"][0][0] == [2, 2]
    assert_same_states(tmp_path, on_one_device(kind), [0, 1])
    (start,) = json.loads((tmp_path / "seed-0" / "run.json").read_text("utf-8"))["starts"]
    assert (start["hosts"], start["devices"]) == (2, 4)


@SLOW
def test_sigterm_on_one_host_saves_on_both_and_one_device_carries_on(on_one_device, tmp_path):
    both = launch_hosts("search", tmp_path, checkpoint_seconds=0)
    while not (tmp_path / "seed-0" / "history.jsonl").exists():
        assert both[0].poll() is None, both[0].stderr.read()
        time.sleep(0.01)
    both[1].terminate()
    assert "the runs are saved" in both[0].communicate(timeout=300)[1]
    both[1].communicate(timeout=300)
    assert both[0].returncode == -signal.SIGTERM
    assert 0 < last_state(tmp_path / "seed-0")["steps"] < 60

    printed(launch("search", tmp_path, 1))
    assert_same_states(tmp_path, on_one_device("search"), [0, 1])


def test_hosts_with_different_commands_are_refused_before_anything_is_written(tmp_path):
    for process in launch_hosts("search", tmp_path / "out", second={"epochs": 5}):
        assert "The hosts differ in" in process.communicate(timeout=300)[1]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hosts": 2}, "belong together"),
        ({"coordinator": "first", "hosts": 2, "host_index": 0}, "ADDRESS:PORT"),
        ({"coordinator": "first:1234", "hosts": 2, "host_index": 2}, "from 0 to 1"),
    ],
)
def test_hosts_are_named_in_full(settings, message):
    with pytest.raises(bd.UserError, match=message):
        bd.SearchConfig(**settings)
