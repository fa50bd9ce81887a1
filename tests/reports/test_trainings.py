"""The output for trainings that are written by hand."""

import html
import json

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.genotypes.baselines import baselines_for
from beta_darts_jax.records.comparisons import find_listing
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.records.predictions import Predictions
from beta_darts_jax.records.results import Status
from beta_darts_jax.records.trainings import TrainedFolder, TrainedRun, TrainingFolder
from beta_darts_jax.reports.comparison import Comparison
from beta_darts_jax.reports.trained import TrainedGenotype
from beta_darts_jax.reports.training import TrainingResult
from tests.reports.conftest import START

CELL = "|nor_conv_3x3~0|+|nor_conv_3x3~0|nor_conv_3x3~1|+|skip_connect~0|none~1|none~2|"
LABELS = np.repeat([0, 1], [45, 15])


@pytest.fixture
def write_training(tmp_path):
    """A skill of None diverges."""

    def write(name, skill, seeds=3, names=("良性", "=<b>خبيث"), search_seeds=(), cell=CELL):
        settings = {"space": "nasbench201", "genotype": str(cell), "channels": 4, "layers": 1}
        settings |= {"stem": "cifar", "holdout": 0, "epochs": 1, "learning_rate": 0.1}
        settings |= {"batch_size": 9, "auxiliary_weight": 0, "resized_crop": False}
        data = {"name": "mine", "fingerprint": "0", "train_images": 9, "scored_images": 60}
        data |= {"image_shape": [8, 8, 1], "classes": len(names), "class_names": names}
        data["preprocessing"] = vars(Preprocessing((0.5,), (0.5,), 1, False))
        identity, folder = Identity(settings, data), TrainingFolder(tmp_path / name)
        folder.path.mkdir(parents=True)
        for seed in range(seeds):
            folder.run(seed).begin(identity, {"kind": "training", "seed": seed}, START)
            noise = np.random.default_rng(0).normal(size=(60, len(names)))
            logits = noise + (skill or 0) * np.eye(len(names))[LABELS]
            found = Predictions(len(names), LABELS, logits.argmax(1), logits)
            top1 = 100 * np.mean(found.predicted == LABELS)
            scores = top1, None, 1.0, found.balanced_accuracy(), found.auroc(), found
            ended = TrainedRun(seed, Status.FINISHED, (), *scores)
            folder.run(seed).write(
                TrainedRun(seed, Status.DIVERGED, ()) if skill is None else ended
            )
        return identity, TrainedGenotype.read(folder, range(seeds), search_seeds)

    return write


@pytest.mark.parametrize(
    ("skills", "seeds", "verdicts", "sentence"),
    [
        ((0, -9), 3, ["better", "better"], "Overall, the search's cell beat every baseline."),
        ((0, 1), 3, ["better", "cannot tell"], "beat 1 of the 2 baselines, and lost to none."),
        ((0, 9), 3, ["better", "worse"], "The search's cell lost to random cell 1: AUROC −0."),
        ((0, None), 3, ["better", "diverged"], "no verdict against random cell 1."),
        ((0, 9), 1, ["one seed", "one seed"], "add --seeds 0 1 2"),
    ],
)
def test_verdicts_in_words_and_in_json(write_training, skills, seeds, verdicts, sentence):
    identity, found = write_training("found", 1, seeds, search_seeds=(0,))
    names = zip(("resnet", "random-1"), skills, strict=True)
    baselines = {name: write_training(name, skill, seeds)[1] for name, skill in names}
    result = TrainingResult(identity, (found,), (), baselines)
    record = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert [each["difference"]["verdict"] for each in record["baselines"]] == verdicts
    assert record["overall"]["verdict"] == verdicts[1] and sentence in str(result)
    assert record["majority_class"]["top1"] == 75


def test_the_confusion_matrix_has_names_and_a_large_one_is_only_in_json(write_training):
    identity, few = write_training("few", 99)
    rows = [line.split() for line in str(TrainingResult(identity, (few,))).splitlines()]
    assert ["良性", "135", "0", "100.00"] in rows
    assert ["=<b>خبيث\u200e", "0", "45", "100.00"] in rows

    identity, many = write_training("many", 99, names=tuple("abcdefghijklm"))
    result = TrainingResult(identity, (many,))
    assert "True class" not in str(result)
    assert "of class c, d, e, f, g and 6 more" in " ".join(str(result).split())
    assert np.diag(result.to_json()["genotypes"][0]["confusion"]).tolist() == [135, 45] + [0] * 11


def test_the_page_has_the_trainings_and_labels_the_benchmark(
    write_search, write_training, tmp_path
):
    write_search(tmp_path / "s", "darts", [["333100"]], data="mine")
    write_training("s/train-0123abcd", 99)
    write_training("s/baseline-resnet-0123abcd", -99)
    page = bd.report(tmp_path / "s").read_text("utf-8")
    assert "&lt;b&gt;خبيث" in page and "--baselines --seeds 0 1 2</code>" in page

    tables = {path.name: path.read_text("utf-8") for path in tmp_path.glob("s/report/tables/*")}
    found, baseline = (line.split(",") for line in tables["trained-1.csv"].splitlines()[1:3])
    assert (found[-2], baseline[0], baseline[-2]) == ("1.0", "ResNet-like cell", "0.0")
    assert "\n'=<b>" in tables["trained-1-confusion-1.csv"]
    for name in ("accuracy.md", "controls.tex", "runs.md"):
        assert "ImageNet16-120, not for your data" in tables[name]


def test_the_page_gives_the_commands_verdicts_over_the_seeds_that_all_have(
    write_search, write_training, tmp_path
):
    write_search(tmp_path / "s", "darts", [["333100"]], data="mine")
    identity, found = write_training("s/train-0123abcd", 2, seeds=3, search_seeds=(0,))
    baselines = {
        name: write_training(f"s/baseline-{name}-0123abcd", skill, 3 + skill % 2, cell=cell)[1]
        for skill, (name, cell) in enumerate(baselines_for(bd.parse_genotype(CELL), 1).items())
    }
    for seed in found.folder.iterdir():
        TrainedFolder(seed).write_groups(np.arange(60) // 3)
    found = TrainedGenotype.read(TrainingFolder(found.folder), range(3), (0,))
    baselines["resnet"] = TrainedGenotype.read(TrainingFolder(baselines["resnet"].folder), range(3))

    page = html.unescape(bd.report(tmp_path / "s").read_text("utf-8"))
    lines = str(TrainingResult(identity, (found,), (), baselines).verdicts).splitlines()
    assert len(lines) == 5 and "scored groups" in lines[-1]
    assert all(line in page for line in lines)


@pytest.mark.parametrize("data", ["cifar10", "mine.npz"])
def test_only_own_data_labels_the_sizes(write_darts_search, tmp_path, data):
    folder = write_darts_search(tmp_path / "s", "darts", [[bd.parse_genotype("DARTS_V2")]])
    manifest = folder / "seed-0" / "run.json"
    manifest.write_text(manifest.read_text("utf-8").replace('"cifar10"', f'"{data}"'), "utf-8")
    comparison, is_own = Comparison.of(folder, find_listing(folder)), data != "cifar10"
    for result in (comparison, comparison.variants["darts"].search):
        assert ("for CIFAR-10 and ImageNet, not for your data" in str(result)) == is_own
        assert ("--baselines" in str(result.to_json()["caveat"])) == is_own
