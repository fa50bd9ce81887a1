"""The promises of a search folder."""

import json
import random
import shutil
import subprocess
import sys
import time

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.bilevel.method import Numbers
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.runs import checkpoints, driver, environment


@pytest.fixture(scope="module")
def reference(tiny, tmp_path_factory):
    return bd.search(**tiny, seeds=(0, 1, 2), out=tmp_path_factory.mktemp("reference"))


@pytest.fixture
def finished(reference, tmp_path):
    return shutil.copytree(reference.folder, tmp_path / "copy")


@pytest.fixture
def groups(monkeypatch):
    """The seeds of each group that the driver forms."""
    seen, prepare = [], driver.Driver.prepare

    def spy(self, group, lanes):
        seen.append([run.seed for run in group])
        return prepare(self, group, lanes)

    monkeypatch.setattr(driver.Driver, "prepare", spy)
    return seen


def assert_same_run(run, expected):
    """Bit for bit on a CPU; elsewhere the size of a group changes the rounding."""
    if jax.default_backend() == "cpu":
        assert run == expected
    np.testing.assert_allclose(run.history[0].train_loss, expected.history[0].train_loss, rtol=1e-2)


def checkpoint(folder, seed):
    return checkpoints.read(folder / f"seed-{seed}" / "checkpoints")


def test_a_folder_explains_itself(reference, tiny):
    folder = reference.folder / "seed-1"
    manifest = json.loads((folder / "run.json").read_text("utf-8"))
    assert (manifest["format"], manifest["seed"], manifest["data"]["weight_images"]) == (1, 1, 40)
    assert (manifest["settings"]["lambda_max"], manifest["settings"]["flood_level"]) == (50, 1)
    (start,) = manifest["starts"]
    assert start["versions"]["jax"] == jax.__version__
    assert start["config"]["method"] == "beta-darts++" and start["config"]["form"]
    history = [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]
    assert [line["epoch"] for line in history] == [1, 2, 3, 4, 5, 6]
    assert history[-1]["train_loss"] < history[0]["train_loss"]
    assert history[-1]["genotype"] == json.loads((folder / "result.json").read_text())["genotype"]
    assert all((folder / name).read_bytes()[1:4] == b"PNG" for name in ("cell.png", "beta.png"))
    assert len({str(run.alpha) for run in reference.runs}) == 3


def test_a_finished_search_is_reported_without_jax_or_writing(finished, tiny, reference, snapshot):
    before = snapshot(finished)
    script = (
        "import sys, beta_darts_jax as bd;"
        f"print(bd.search(**{tiny}, seeds=[2], out={str(finished)!r}).runs[0].genotype);"
        "assert 'jax' not in sys.modules"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.strip() == reference.runs[2].genotype
    assert snapshot(finished) == before


def test_a_seed_does_not_depend_on_its_neighbours_and_more_seeds_extend(
    reference, tiny, tmp_path, groups
):
    bd.search(**tiny, seeds=[1], out=tmp_path)
    result = bd.search(**tiny, seeds=[2, 1, 0], out=tmp_path, max_parallel=2)
    assert groups == [[1], [2, 0]]
    for run in result.runs:
        assert_same_run(run, reference.runs[run.seed])


def test_seeds_queue_when_memory_is_short(reference, tiny, tmp_path, monkeypatch, groups):
    monkeypatch.setattr(driver, "_USABLE_MEMORY", 1e-9)
    result = bd.search(**tiny, seeds=[0, 1], out=tmp_path, max_parallel=2)
    assert groups == [[0], [1]]
    assert_same_run(result.runs[1], reference.runs[1])


def test_a_step_that_cannot_fit_is_refused(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "free_bytes", lambda: 1000)
    with pytest.raises(bd.UserError, match="lower --batch-size"):
        bd.search(**tiny, out=tmp_path, remat=False)
    assert not list(tmp_path.glob("seed-*"))  # So that the folder takes the lower setting.


def test_runs_resume_together_from_different_steps(
    reference, tiny, tmp_path, monkeypatch, interrupt_at
):
    tmp_path /= "my [2nd] try"
    for seed, steps in [(0, 4), (1, 11)]:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            interrupt_at(patch, steps)
            bd.search(**tiny, seeds=[seed], out=tmp_path)
        assert checkpoint(tmp_path, seed)["steps"] == steps
    for run in bd.search(**tiny, seeds=[0, 1, 2], out=tmp_path, max_parallel=2).runs:
        assert_same_run(run, reference.runs[run.seed])


@pytest.mark.slow
def test_kills_at_arbitrary_moments_change_nothing(
    reference, tiny_arguments, program_command, tmp_path
):
    command = [*program_command, *tiny_arguments, "--seeds", "0", "1", "2", "--out", str(tmp_path)]
    rng, history = random.Random(0), tmp_path / "seed-0" / "history.jsonl"
    for _ in range(5):
        seen = history.exists() and history.stat().st_mtime_ns
        with subprocess.Popen([*command, "--checkpoint-seconds=0", "--max-parallel=3"]) as process:
            while (
                process.poll() is None and (history.exists() and history.stat().st_mtime_ns) == seen
            ):
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.7))  # Most of this time goes to saving.
            process.kill()
    subprocess.run(command, check=True)

    assert len(json.loads((tmp_path / "seed-2" / "run.json").read_text("utf-8"))["starts"]) > 2
    for run in reference.runs:
        assert_same_run(SearchFolder(tmp_path).run(run.seed).read(), run)
    if jax.default_backend() == "cpu":
        chex.assert_trees_all_equal(checkpoint(tmp_path, 1), checkpoint(reference.folder, 1))


def test_a_kill_between_the_last_checkpoint_and_the_result(finished, tiny, reference):
    for name in ("result.json", "history.jsonl", "beta.png"):
        (finished / "seed-0" / name).unlink()
    assert bd.search(**tiny, out=finished).runs[0] == reference.runs[0]
    assert (finished / "seed-0" / "beta.png").exists()


@pytest.mark.parametrize("fills_midway", [False, True])
def test_a_full_disk_spares_the_last_checkpoint(
    interrupt_at, reference, tiny, tiny_arguments, tmp_path, monkeypatch, fills_midway
):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 7)
        bd.search(**tiny, out=tmp_path)
    script = (
        "import resource, sys; from beta_darts_jax.cli.main import main;"
        "from beta_darts_jax.runs import checkpoints;"
        f"{'checkpoints._check_room = lambda *_: None;' * fills_midway}"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)); sys.exit(main())"
    )
    command = [sys.executable, "-c", script, *tiny_arguments, "--out", str(tmp_path)]
    failed = subprocess.run(command, capture_output=True, text=True)

    assert failed.returncode == 2
    assert "Cannot save a checkpoint" in failed.stderr
    assert fills_midway or "Traceback" not in failed.stderr
    assert checkpoint(tmp_path, 0)["steps"] == 7
    assert_same_run(bd.search(**tiny, out=tmp_path).runs[0], reference.runs[0])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"epochs": 7}, "epochs 6, not 7"),
        ({"method": "darts"}, "lambda_max 50.0, not 0.0"),
        ({"stop": 3, "seeds": [9]}, "stop never, not 3"),
        ({"image_size": 12}, "other images"),
    ],
)
def test_other_settings_are_refused_and_touch_nothing(finished, tiny, snapshot, change, named):
    before = snapshot(finished)
    with pytest.raises(bd.UserError, match=named):
        bd.search(**tiny | change, out=finished)
    assert snapshot(finished) == before and not (finished / "seed-9").exists()


def test_method_names_and_execution_are_no_part_of_a_runs_identity(finished, tiny, reference):
    same = {
        "method": "darts",
        "lambda_max": 50,
        "flood_level": 1,
        "form": "plain",
        "max_parallel": 1,
    }
    assert bd.search(**tiny | same, out=finished).runs == reference.runs[:1]


def test_a_folder_in_use_is_refused(finished, tiny_arguments, program_command, snapshot):
    folder = SearchFolder(finished)
    with folder.claiming(folder.run(0).identity(), [5]):
        before = snapshot(finished / "seed-0")
        command = [*program_command, *tiny_arguments, "--seeds", "0", "5", "--out", str(finished)]
        refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2 and "Another process" in refused.stderr
    assert snapshot(finished / "seed-0") == before and not (finished / "seed-5").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", '{"format": 2}', "format 2"),
        ("run.json", '{"format": 1}', "run.json is missing or damaged"),
        ("run.json", "{", "run.json is missing or damaged"),
        ("history.jsonl", "", "damaged"),
    ],
)
def test_damaged_or_newer_records_are_named(finished, tiny, name, content, message):
    (finished / "seed-0" / name).write_text(content)
    with pytest.raises(bd.UserError, match=message):
        bd.search(**tiny, out=finished)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Orbax's threads.
def test_a_damaged_checkpoint_is_named(finished, tiny):
    (finished / "seed-0" / "result.json").unlink()
    for chunk in (finished / "seed-0").glob("checkpoints/*/state/float32/c/0"):
        if chunk.is_file():
            chunk.write_bytes(chunk.read_bytes()[:20])
    with pytest.raises(bd.UserError, match="checkpoints cannot be read"):
        bd.search(**tiny, out=finished)


@pytest.mark.parametrize("side_by_side", [False, True])
def test_a_diverging_seed_leaves_the_others_alone(
    reference, tiny, tmp_path, monkeypatch, groups, request, side_by_side
):
    numbers = Numbers.of

    def poisoned(config, seed):
        healthy = numbers(config, seed)
        return healthy._replace(weight_lr=np.asarray(1e30)) if seed in (1, 3) else healthy

    monkeypatch.setattr(Numbers, "of", poisoned)
    if side_by_side:
        request.getfixturevalue("as_on_an_accelerator")
    result = bd.search(**tiny, seeds=[0, 1, 2, 3], out=tmp_path, checkpoint_seconds=0)

    assert [str(run.status) for run in result.runs] == ["finished", "diverged"] * 2
    if side_by_side:
        assert groups == [[0, 1, 2, 3], [0, 2]]
        first_epochs = [runs[2].history[0] for runs in (result.runs, reference.runs)]
        np.testing.assert_allclose(*(epoch.alpha["cell"] for epoch in first_epochs), atol=1e-3)
    else:
        assert_same_run(result.runs[2], reference.runs[2])
    reported = json.loads(json.dumps(result.to_json(), allow_nan=False))["runs"][1]
    assert reported["genotype"] is None and set(reported["benchmark"].values()) == {None}
    assert "mean ± std of 2 (2 diverged)" in str(result)
    assert not (tmp_path / "seed-1" / "cell.png").exists()
    assert checkpoint(tmp_path, 1)["steps"] <= 3


@pytest.mark.slow
def test_fewer_images_than_a_batch_make_one_smaller_batch(tiny, tmp_path):
    result = bd.search(**tiny | {"data_fraction": 0.0002, "weight_share": 0.7}, out=tmp_path)
    assert "7 images for w, 3 for α" in result.data and "a batch is all of them" in result.data
    assert result.runs[0].epochs == 6 == checkpoint(tmp_path, 0)["steps"]
    assert jnp.isfinite(result.runs[0].history[-1].train_loss)


def test_a_fraction_that_leaves_no_images_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(bd.UserError, match=r"1 image\(s\) for w"):
        bd.search(data_fraction=0.00004, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
