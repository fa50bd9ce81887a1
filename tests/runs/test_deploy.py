import csv
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import beta_darts_jax as bd
from beta_darts_jax.api.deploying import export, predict
from beta_darts_jax.cli.main import main
from beta_darts_jax.runs.models import find_run, load_model
from beta_darts_jax.training import exporting
from beta_darts_jax.training import model as models

PAGE = (Path(__file__).parents[2] / "docs" / "deploy.md").read_text("utf-8")
# These are those of test_train.py, whose compilation then serves here too.
CELL = "|nor_conv_3x3~0|+|none~0|none~1|+|skip_connect~0|nor_conv_1x1~1|none~2|"
SMALL = {"channels": 4, "layers": 1, "image_size": 8, "epochs": 3, "batch_size": 96}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return bd.train(CELL, out=tmp_path_factory.mktemp("trained"), **SMALL).genotypes[0].folder


@pytest.fixture
def copy(trained):
    """Copies the run to `folder`, with some of its record changed."""

    def make(folder, seed=0, status="finished", top1=50.0, data=None, **settings):
        run = shutil.copytree(trained / "seed-0", folder / f"seed-{seed}")
        record, result = (json.loads((run / n).read_bytes()) for n in ("run.json", "result.json"))
        record["settings"] |= settings
        record["data"] |= data or {}
        result |= {"seed": seed, "status": status, "top1": top1}
        (run / "run.json").write_text(json.dumps(record | {"seed": seed}))
        (run / "result.json").write_text(json.dumps(result))
        if status == "running":
            (run / "result.json").unlink()
        return run

    return make


@pytest.fixture
def scans(tmp_path, monkeypatch):
    """The pixels of five files in ./scans, at their original size."""
    monkeypatch.chdir(tmp_path)
    Path("scans/more").mkdir(parents=True)
    Path("scans/.DS_Store").write_text("stray")
    images = bd.load_images(split="test").images[:5]
    for name, pixels in zip(["a", "b", "c", "more/d", "more/e"], images, strict=True):
        Image.fromarray(pixels).save(f"scans/{name}.png")
    return images


def test_the_lowest_finished_seed_is_taken_whatever_the_scores(copy, tmp_path, capsys):
    copy(tmp_path, 0, "diverged"), copy(tmp_path, 1, "running")
    lowest, best = copy(tmp_path, 2, top1=10.0), copy(tmp_path, 10, top1=90.0)
    assert find_run(tmp_path).path == lowest
    assert "the lowest of seeds 2, 10" in capsys.readouterr().err
    assert find_run(tmp_path, 10).path == find_run(best).path == best
    with pytest.raises(bd.UserError, match=r"seed is 0.*choose 2, 10"):
        find_run(tmp_path, 0)
    for seed in ("seed-0", "seed-1"):
        with pytest.raises(bd.UserError, match="diverged or not yet ended"):
            find_run(tmp_path / seed)


def test_a_folder_of_trainings_stands_for_the_one_scored_on_the_test_set(copy, tmp_path):
    baseline = copy(tmp_path / "baseline-resnet", top1=99.0)
    with pytest.raises(bd.UserError, match="holds no training"):
        find_run(tmp_path)
    assert find_run(baseline.parent).path == baseline
    tuned = copy(tmp_path / "train-a", holdout=0.1)
    assert find_run(tmp_path).path == tuned
    copy(tmp_path / "train-b", score_on="valid"), copy(tmp_path / "train-c", status="running")
    final = copy(tmp_path / "train-d")
    assert find_run(tmp_path).path == final
    copy(tmp_path / "train-e", epochs=7)
    with pytest.raises(bd.UserError, match=r"train-d \(epochs 3\); \S+train-e \(epochs 7\)\.$"):
        find_run(tmp_path)


def test_the_page_on_deploying_runs(copy, scans, capsys):
    copy(Path("found/train-0"))
    for command in re.findall(r"^beta-darts (.*)", PAGE, re.MULTILINE):
        assert main(shlex.split(command)) == 0
    assert "differs from JAX" in capsys.readouterr().out

    scopes = []
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(block, scope := {})
        scopes.append(scope)
    onnx, stablehlo, python = scopes
    np.testing.assert_allclose(onnx["probabilities"], python["probabilities"][:1], atol=1e-3)
    assert onnx["names"] == stablehlo["about"]["class_names"]
    assert stablehlo["outputs"]["logits"].shape == (2, 10)


def test_export_replaces_only_itself_unless_asked(trained, tmp_path, capsys):
    out = tmp_path / "new" / "model.onnx"
    assert main(["export", str(trained), "--out", str(out), "--json"]) == 0
    printed, content = json.loads(capsys.readouterr().out), out.read_bytes()
    assert printed["bytes"] == len(content) and printed["largest_difference"] < 1e-4
    assert export(trained / "seed-0", out).to_json()["run"] == printed["run"]
    out.write_text("mine")
    with pytest.raises(bd.UserError, match="--overwrite"):
        export(trained, out)
    assert out.read_text() == "mine"
    export(trained, out, overwrite=True)
    assert out.read_bytes() == content


def test_a_file_that_fails_its_check_changes_nothing(trained, tmp_path, monkeypatch, snapshot):
    (tmp_path / "old.onnx").write_text("mine")
    before = snapshot(tmp_path)
    monkeypatch.setattr(exporting, "normalize", lambda images, _: images / 255)
    for name in ("old.onnx", "new/model.onnx"):
        with pytest.raises(bd.UserError, match="was not written"):
            export(trained, tmp_path / name, overwrite=True)
    assert snapshot(tmp_path) == before and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export absent --out a.onnx", "absent is not a folder"),
        ("export run --out scans", "scans is not a file"),
        ("export run --out scans/a.png/a.onnx", "a.png is a file"),
        ("export run --out a.ONNX --format stablehlo", "make them agree"),
        ("export run --out a.onnx --operations nameless", "FILE.py:NAME"),
        ("predict run", "No image is named"),
        ("predict run absent.png", "absent.png"),
        ("predict run scans --csv scans/a.png", "--overwrite"),
    ],
)
def test_a_mistake_is_one_line(copy, scans, capsys, arguments, message):
    copy(Path("run"))
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_missing_extra_is_named_first(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(bd.UserError, match=r"\[onnx\] extra"):
        export("absent", tmp_path / "model.onnx")


def test_files_get_the_probabilities_of_the_scored_images(copy, scans, capsys, monkeypatch):
    names = [f"={number}猫" for number in range(10)]
    run = copy(Path("run"), data={"class_names": names})
    odds = np.exp(load_model(run).logits(bd.load_images(split="test", image_size=8).images[:5]))
    expected = odds / odds.sum(1, keepdims=True)
    labels = [names[best] for best in expected.argmax(1)]

    assert main(["predict", "run", "scans", "--json", "--csv", "labels.csv"]) == 0
    printed = json.loads(capsys.readouterr().out)["predictions"]
    assert [Path(each["file"]).stem for each in printed] == list("abcde")
    assert [each["label"] for each in printed] == labels
    np.testing.assert_allclose([each["probabilities"] for each in printed], expected, atol=1e-5)
    rows = list(csv.DictReader(Path("labels.csv").read_text("utf-8-sig").splitlines()))
    assert [row["label"] for row in rows] == [f"'{label}" for label in labels]
    np.testing.assert_allclose([float(row["p(=3猫)"]) for row in rows], expected[:, 3], atol=1e-5)

    monkeypatch.setattr(models, "_HELD_BYTES", 8 * 8 * 3)
    one_by_one = predict(run, ["scans/more", "scans/a.png"])
    np.testing.assert_allclose(one_by_one.probabilities, expected[[3, 4, 0]], atol=1e-5)
    assert str(one_by_one).splitlines()[2].split()[::2] == [labels[0], str(Path("scans/a.png"))]


def test_a_damaged_file_is_named_before_the_network_runs(trained, scans, monkeypatch):
    Path("scans/z.png").write_bytes(Path("scans/a.png").read_bytes()[:100])
    monkeypatch.setattr(models, "_HELD_BYTES", 2 * 8 * 8 * 3)
    monkeypatch.setattr(models, "_logits", None)
    with pytest.raises(bd.UserError, match=r"z\.png"):
        predict(trained, "scans")


def test_a_model_is_the_same_in_the_plain_form_and_numbers_unnamed_classes(copy, tmp_path):
    model = load_model(copy(tmp_path, data={"class_names": None}))
    images = bd.load_images(split="test", image_size=8).images[:5]
    np.testing.assert_allclose(model.portable().logits(images), model.logits(images), atol=1e-2)
    assert model.class_names == tuple("0123456789")
