"""Folders that an earlier version wrote, on another machine, still open, report and resume."""

import json

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.cli.main import main
from beta_darts_jax.config.spaces import DEFAULT_SPACE
from beta_darts_jax.data.training_sets import TrainingSets
from beta_darts_jax.records.folders import SearchFolder
from tests.faults.make_format_1 import SEARCH, TRAINING


def stored(folder):
    (path,) = folder.glob("seed-*/result.json")
    return json.loads(path.read_bytes())


def test_ended_runs_are_reported_and_not_redone(format_1, capsys, snapshot):
    search, (training,) = format_1 / "finished", format_1.glob("finished/train-*")
    before = snapshot(format_1)
    assert main([*SEARCH, f"--out={search}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"][0].items() >= stored(search).items()
    assert main(["train", str(search), *TRAINING, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"][0].items() >= stored(training).items()
    after = snapshot(format_1)
    assert after.items() >= before.items()
    assert {path.suffix for path in after.keys() - before.keys()} == {".png"}


def test_the_page_has_every_kind_of_run(format_1):
    (compared,) = format_1.glob("nasbench201-*")
    assert stored(compared)["genotype"] in bd.report(format_1, format_1.parent).read_text("utf-8")
    (format_1 / "comparison.json").unlink()
    page = bd.report(format_1).read_text("utf-8")
    assert all(stored(format_1 / name)["genotype"] in page for name in ("finished", "cnas"))
    assert "(interrupted)" in page and "40 held-out training images" in page


def test_a_saved_model_gives_its_saved_answers(format_1):
    (path,) = format_1.glob("finished/train-*/seed-0/predictions.npz")
    config = bd.TrainConfig(architecture="", data="cifar10-sample", image_size=8, holdout=0.04)
    images = TrainingSets.of(config, DEFAULT_SPACE).in_memory[1].images
    logits = bd.load_model(format_1 / "finished").logits(images)
    np.testing.assert_allclose(logits, np.load(path)["logits"], atol=0.01)


def test_an_interrupted_search_carries_on(format_1, monkeypatch, interrupt_at):
    command = [*SEARCH, f"--out={format_1 / 'interrupted'}"]
    run, whole = (SearchFolder(format_1 / name).run(0) for name in ("interrupted", "finished"))
    begun, checkpoints = run.read().history, list(run.checkpoints.iterdir())
    assert len(begun) == 3
    with monkeypatch.context() as patch:
        interrupt_at(patch, 1)  # From the start, that would save step 1.
        assert main(command) == 130
    assert list(run.checkpoints.iterdir()) == checkpoints and run.read().history == begun

    assert main(command) == 0 and run.read().history[:3] == begun
    ours, theirs = ([each.train_loss for each in folder.read().history] for folder in (run, whole))
    assert ours == pytest.approx(theirs, rel=0.05)
