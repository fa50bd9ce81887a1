"""Training on a user's images, and beside baselines."""

import errno
import json
from pathlib import Path

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.cli.main import main
from beta_darts_jax.data.arrays import as_source
from beta_darts_jax.runs.searched_data import SearchedData
from beta_darts_jax.runs.training import training_run
from beta_darts_jax.runs.training_plan import TrainingPlan

RESNET = "|nor_conv_3x3~0|+|none~0|nor_conv_3x3~1|+|skip_connect~0|none~1|skip_connect~2|"
PLACES = np.arange(10)


def write_stripes(path, side=8, **counts):
    """Class 1 is a tenth of the images, and has stripes."""
    rng, arrays = np.random.default_rng(0), {}
    for split, count in counts.items():
        labels = (np.arange(count) % 10 == 0).astype(int)
        stripes = 100 * labels[:, None, None] * (np.arange(side) % 2)
        images = rng.integers(100, size=(count, side, side)) + stripes
        arrays |= {f"{split}_images": images.astype(np.uint8), f"{split}_labels": labels}
    np.savez(path, **arrays)
    return path


def plan_of(architecture, **settings):
    return TrainingPlan.all_of(bd.TrainConfig(architecture=architecture, **settings))[0]


@pytest.mark.parametrize("count", [20, 65], ids=["less than a batch", "a last batch of one"])
def test_the_recipe_learns_a_rare_class(tmp_path, count):
    data = write_stripes(tmp_path / "set.npz", train=count, test=100)
    result = bd.train(RESNET, data=data, channels=4, out=tmp_path / "out")
    assert (result.genotypes[0].confusion().diagonal() >= (85, 9)).all()


def test_baselines_are_added_later_and_trained_once(tmp_path, snapshot, capsys):
    data, out = write_stripes(tmp_path / "set.npz", train=20, val=30, test=10), tmp_path / "out"
    command = ["train", RESNET, f"--data={data}", f"--out={out}", "--channels=4", "--epochs=2"]
    command += ["--score-on=valid", "--seeds", "0", "1"]
    assert main(command) == 0 and "on 30 validation images" in capsys.readouterr().out
    before = snapshot(out / "seed-0")
    assert main([*command, "--baselines", "--random-cells=0", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)

    (folder,), (other, same) = out.glob("baseline-*"), record["baselines"]
    assert snapshot(out / "seed-0") == before and record["scored_on"] == "valid"
    assert (other["folder"], same["folder"]) == (str(folder), str(out))
    assert "is the same as the ResNet-like cell" in same["sentence"]
    difference = record["genotypes"][0]["auroc"]["mean"] - other["auroc"]["mean"]
    assert other["difference"]["mean"] == pytest.approx(difference)
    ours, theirs = (json.loads((f / "seed-1" / "run.json").read_text()) for f in (out, folder))
    assert ours["settings"] == theirs["settings"] | {"genotype": RESNET}
    assert ours["data"] == theirs["data"]


def test_a_training_takes_its_searchs_data_and_keeps_its_test_set(tmp_path, monkeypatch, tiny):
    monkeypatch.chdir(tmp_path)
    write_stripes("set.npz", side=20, train=100)
    given = {"test_share": 0.3, "image_size": 16, "stem_stride": 2}
    settings = {name: tiny[name] for name in ("channels", "layers", "batch_size")} | given
    search = bd.search(data="set.npz", epochs=1, out="found", **settings)
    assert "not for your data" in str(search) and "--baselines" in search.to_json()["caveat"]

    monkeypatch.chdir("found")
    plan = plan_of(".")
    assert vars(plan.config).items() >= (given | {"recipe": "own"}).items()
    assert len(plan.sets.scored) == len(plan_of(".", data="../set.npz").sets.scored) == 30
    assert plan_of(".", data="cifar10-sample").config.stem_stride == 1
    with pytest.raises(bd.UserError, match=r"Drop --test-share 0\.4"):
        plan_of(".", test_share=0.4)
    with pytest.raises(bd.UserError, match="images that the search saw"):
        plan_of(".", holdout=0.2, baselines=True)
    assert len(plan_of(".", holdout=0.2).sets.scored) == round(0.2 * len(plan.sets.train))
    Path("../set.npz").rename("../moved.npz")
    with pytest.raises(bd.UserError, match="no longer at"):
        plan_of(".")
    assert plan_of(".", data="../moved.npz").identity.digest() == plan.identity.digest()
    write_stripes("../set.npz", side=20, train=120)
    with pytest.raises(bd.UserError, match="files have changed"):
        plan_of(".")


def test_a_training_records_its_scored_groups_and_is_another_with_others(tmp_path):
    arrays = dict(np.load(write_stripes(tmp_path / "set.npz", train=20, test=10)))

    def plan_with(groups):
        data = as_source(arrays | {"train_groups": 100 + np.arange(20), "test_groups": groups})
        return plan_of(RESNET, data=data, out=tmp_path / "out")

    pairs, renamed, fives = (plan_with(g) for g in (PLACES // 2, 9 - PLACES // 2, PLACES // 5))
    assert pairs.identity.digest() == renamed.identity.digest() != fives.identity.digest()
    pairs.folder.path.mkdir()
    training_run(pairs, 0).begin()
    assert np.unique(pairs.folder.run(0).groups(), return_counts=True)[1].tolist() == [2] * 5


def test_search_data_that_may_not_be_read_is_not_called_missing(tmp_path, monkeypatch):
    def refuse(path, **_):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    searched = SearchedData(str(tmp_path / "locked" / "set.npz"), {}, None)
    with monkeypatch.context() as patch, pytest.raises(PermissionError, match="locked"):
        patch.setattr(Path, "stat", refuse)  # Permissions would not bind a test that runs as root.
        searched.handed_to(bd.TrainConfig(architecture=RESNET))
