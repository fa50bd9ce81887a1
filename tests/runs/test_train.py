import json
import shutil
import statistics
import subprocess
import sys

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from PIL import Image

import beta_darts_jax as bd
from beta_darts_jax.cli.main import main
from beta_darts_jax.records.trainings import TrainedFolder
from beta_darts_jax.runs import driver, environment
from beta_darts_jax.runs.training import training_driver, training_run
from beta_darts_jax.runs.training_plan import TrainingPlan
from beta_darts_jax.training.optimizers import outside_norms

CELL = "|nor_conv_3x3~0|+|none~0|none~1|+|skip_connect~0|nor_conv_1x1~1|none~2|"
SMALL = {"channels": 4, "layers": 1, "image_size": 8, "epochs": 3, "batch_size": 96}
ARGUMENTS = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
ONE_NODE = (
    "Genotype(normal=[('sep_conv_3x3', 0), ('skip_connect', 1)], normal_concat=[2], "
    "reduce=[('skip_connect', 0), ('max_pool_3x3', 1)], reduce_concat=[2])"
)
CHAIN = "mb3_3x3 mb3_3x3; mb3_3x3 skip; mb3_3x3; mb3_3x3; mb3_3x3; mb3_3x3"
STREAMED = {"channels": 4, "layers": 3, "image_size": 32, "epochs": 2, "batch_size": 8}
STREAMED["recipe"] = "imagenet"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return bd.train(CELL, seeds=(0, 1), out=tmp_path_factory.mktemp("trained"), **SMALL)


@pytest.fixture
def photos(tmp_path):
    rng = np.random.default_rng(0)
    for split, count in {"train": 10, "test": 3}.items():
        for name in ("cat", "dog"):
            (folder := tmp_path / "photos" / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = rng.integers(256, size=(40 + number, 50, 3), dtype=np.uint8)
                Image.fromarray(pixels).save(folder / f"{number}.jpg")
    return tmp_path / "photos"


def sets_of(architecture, **settings):
    return TrainingPlan.all_of(bd.TrainConfig(architecture=architecture, **settings))[0].sets


def assert_same_run(ours, theirs):
    ours, theirs = TrainedFolder(ours), TrainedFolder(theirs)
    assert ours.read() == theirs.read()
    np.testing.assert_equal(ours.variables(), theirs.variables())


@pytest.fixture
def interrupt(monkeypatch, interrupt_at):
    def train_until(step, *arguments, **settings):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            interrupt_at(patch, step)
            bd.train(*arguments, **settings)

    return train_until


def test_it_learns_and_reports_the_mean_over_training_seeds(trained):
    (genotype,) = trained.genotypes
    scores = [run.top1 for run in genotype.runs]
    assert all(13 < run.top1 < run.top5 and len(run.history) == 3 for run in genotype.runs)
    assert genotype.runs[0].loss != genotype.runs[1].loss
    assert f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}" in str(trained)
    assert "test images after the last of 3 epochs" in str(trained)


def test_a_fresh_process_gets_the_logits_that_were_scored(trained, tmp_path):
    folder, (run, _) = trained.genotypes[0].folder / "seed-0", trained.genotypes[0].runs
    script = (
        "import sys, numpy as np, beta_darts_jax as bd;"
        "images = bd.load_images(split='test', image_size=8).images;"
        "np.save(sys.argv[2], bd.load_model(sys.argv[1]).logits(images))"
    )
    subprocess.run([sys.executable, "-c", script, folder, tmp_path / "logits.npy"], check=True)
    logits, test = np.load(tmp_path / "logits.npy"), bd.load_images(split="test", image_size=8)
    model = bd.load_model(folder)
    np.testing.assert_allclose(logits, model.logits(test.images), atol=1e-6)
    np.testing.assert_allclose(logits[-3:], model.logits(test.images[-3:]), atol=1e-5)
    losses = np.logaddexp.reduce(logits, 1) - logits[np.arange(len(logits)), test.labels]
    assert losses.mean() == pytest.approx(run.loss, rel=1e-5)
    assert 100 * (logits.argmax(1) == test.labels).mean() == pytest.approx(run.top1)
    with pytest.raises(bd.UserError, match=r"uint8 of shape \(count, 8, 8, 3\)"):
        model.logits(test.images / 255)


@pytest.mark.parametrize("step", [5, 11, 35], ids=["within an epoch", "between", "while scoring"])
def test_resuming_equals_the_uninterrupted_run(trained, tmp_path, interrupt, step):
    interrupt(step, CELL, seeds=1, out=tmp_path, **SMALL)
    assert (tmp_path / "seed-1" / "checkpoints" / str(step)).exists()
    with pytest.raises(bd.UserError, match="not yet ended"):
        bd.load_model(tmp_path)
    bd.train(CELL, seeds=1, out=tmp_path, **SMALL)
    assert_same_run(tmp_path / "seed-1", trained.genotypes[0].folder / "seed-1")


@pytest.mark.slow
def test_a_streamed_training_resumes_within_an_epoch(photos, tmp_path, interrupt):
    settings = STREAMED | {"data": photos}
    whole = bd.train(ONE_NODE, out=tmp_path / "whole", **settings)
    interrupt(4, ONE_NODE, out=tmp_path / "parts", **settings)
    bd.train(ONE_NODE, out=tmp_path / "parts", **settings)
    assert_same_run(tmp_path / "parts" / "seed-0", tmp_path / "whole" / "seed-0")
    assert whole.identity.settings["stem"] == "imagenet" and whole.genotypes[0].runs[0].top5 is None
    assert bd.load_model(tmp_path / "whole").class_names == ("cat", "dog")


@pytest.mark.slow
def test_a_mobilenet_resumes_exactly_and_loads_as_it_was_scored(photos, tmp_path, interrupt):
    settings = {"data": photos, "channels": 4, "image_size": 33, "epochs": 2, "batch_size": 8}
    settings |= {"micro_batch_size": 3, "auto_augment": True, "recipe": "mobilenet"}
    (whole,) = bd.train(CHAIN, out=tmp_path / "whole", **settings).genotypes
    interrupt(4, CHAIN, out=tmp_path / "parts", **settings)
    bd.train(CHAIN, out=tmp_path / "parts", **settings)
    assert_same_run(tmp_path / "parts" / "seed-0", tmp_path / "whole" / "seed-0")

    model = bd.load_model(whole.folder)
    ((images, labels),) = sets_of(CHAIN, **settings).stream(seed=0, batch_size=6, epochs=0)
    logits, weights = model.logits(images), model.variables["params"]
    losses = np.logaddexp.reduce(logits, 1) - logits[np.arange(6), labels]
    assert losses.mean() == pytest.approx(whole.runs[0].loss, rel=1e-5)
    assert optax.tree.size(weights) == whole.network.parameters
    spared = jax.tree.leaves(outside_norms(weights)).count(False)
    assert spared == 2 * len(jax.tree.leaves(model.variables["batch_stats"]))


def test_auto_augment_is_a_default_only_for_known_photos(photos):
    for data, expected in {"cifar10-sample": True, photos: False}.items():
        assert sets_of(CHAIN, data=data, recipe="mobilenet").auto_augment == expected


@pytest.mark.slow
def test_a_last_batch_of_one_image_on_maps_of_one_pixel_stays_finite(photos, tmp_path):
    settings = STREAMED | {"batch_size": 19, "layers": 12, "image_size": 8, "drop_path": 0.5}
    result = bd.train(ONE_NODE, data=photos, out=tmp_path / "out", **settings)
    assert all(np.isfinite(epoch.gradient_norm) for epoch in result.genotypes[0].runs[0].history)
    assert len(result.genotypes[0].runs[0].history) == 2


def test_a_name_is_not_hidden_by_its_own_folder_and_a_missing_folder_is_named(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "DARTS_V2").mkdir()
    (plan,) = TrainingPlan.all_of(bd.TrainConfig(architecture="DARTS_V2", out="DARTS_V2"))
    assert plan.genotype == bd.parse_genotype("darts-v2")
    with pytest.raises(bd.UserError, match="runs/darts-1234 holds no search"):
        bd.train("runs/darts-1234")


def test_a_damaged_test_image_is_named_before_training(photos, tmp_path):
    (photos / "test" / "dog" / "1.jpg").write_bytes(b"not an image")
    with pytest.raises(bd.UserError, match=r"1\.jpg"):
        bd.train(ONE_NODE, data=photos, out=tmp_path / "out", **STREAMED)
    assert not list((tmp_path / "out").glob("seed-*"))


def test_a_holdout_is_apart_from_the_training_images_and_needs_no_test_set(photos):
    shutil.rmtree(photos / "test")
    for source, count in {"cifar10-sample": 1000, str(photos): 20}.items():
        sets = sets_of(CELL, data=source, holdout=0.2, test_share=0 if count == 20 else None)
        train, held = (
            {bytes(c.example(i)[1]) for i in range(len(c))} for c in (sets.train, sets.scored)
        )
        assert (len(held), len(train | held)) == (count // 5, count) and not train & held


def test_a_finished_training_is_reported_and_other_settings_are_refused(trained, snapshot, capsys):
    folder = trained.genotypes[0].folder
    before, command = snapshot(folder), ["train", CELL, *ARGUMENTS, f"--out={folder}"]
    assert main([*command, "--json"]) == 0
    assert (
        json.loads(capsys.readouterr().out)["runs"][0]["top1"] == trained.genotypes[0].runs[0].top1
    )
    assert main([*command, "--learning-rate=0.2"]) == 2
    assert "another training (learning_rate 0.1, not 0.2)" in capsys.readouterr().err
    assert main(["search", f"--out={folder}"]) == main(["train", str(folder)]) == 2
    assert main(["report", str(folder)]) == 2
    assert snapshot(folder) == before


def test_a_diverged_run_has_no_accuracy_and_no_model(tmp_path):
    result = bd.train(CELL, learning_rate=1e9, out=tmp_path, **SMALL)
    assert result.to_json()["runs"][0]["status"] == "diverged" and "diverged" in str(result)
    assert result.genotypes[0].accuracy() is None and not list(tmp_path.rglob("*.npz"))


@pytest.mark.slow
def test_a_searchs_seeds_stay_apart_from_training_seeds(tiny, tmp_path):
    search = bd.search(seeds=(0, 1, 2), out=tmp_path, **tiny)
    for seed, genotype in enumerate([CELL, CELL.replace("nor_conv_1x1", "none"), CELL]):
        history = tmp_path / f"seed-{seed}" / "history.jsonl"
        history.write_text(history.read_text().replace(search.runs[seed].genotype, genotype))
    result = bd.train(tmp_path, seeds=(0, 1), **SMALL)

    assert [each.search_seeds for each in result.genotypes] == [(0, 2), (1,)]
    shared, other = (statistics.mean(run.top1 for run in each.runs) for each in result.genotypes)
    spread = result.over_searches()
    assert spread.mean == pytest.approx(statistics.mean([shared, other, shared]))
    assert spread.std == pytest.approx(statistics.stdev([shared, other, shared]))
    assert "over 3 searches" in str(result) and bd.report(tmp_path).exists()

    (tmp_path / "seed-2" / "projection-5").mkdir()
    with pytest.raises(bd.UserError, match="choose with --derivation"):
        bd.train(tmp_path, **SMALL)
    (tmp_path / "seed-1" / "result.json").unlink()
    with pytest.raises(bd.UserError, match="has not ended"):
        bd.train(tmp_path, **SMALL)


def test_a_search_of_the_darts_space_goes_on_to_a_report_and_a_training(tiny, tmp_path):
    candidates = "skip_connect", "dil_conv_3x3"
    search = bd.search(space="darts", candidates=candidates, out=tmp_path, **tiny | {"layers": 3})
    (genotype,) = bd.train(tmp_path, **SMALL | {"layers": 3}).genotypes
    assert (
        genotype.genotype == search.runs[0].genotype and "MAdds" in bd.report(tmp_path).read_text()
    )
    assert genotype.runs[0].history[-1].train_loss < genotype.runs[0].history[0].train_loss


@pytest.mark.slow
def test_a_users_operation_trains_and_must_be_given_again_to_load(tmp_path):
    def dense(x, normalize):
        return normalize(nn.Dense(x.shape[-1], use_bias=False)(x))

    cell = CELL.replace("nor_conv_1x1", "dense")
    result = bd.train(cell, operations=[dense], out=tmp_path, **SMALL)
    assert "size is not counted" in " ".join(str(result).split())
    assert bd.load_model(tmp_path, [dense]).logits(np.zeros((1, 8, 8, 3), np.uint8)).shape == (
        1,
        10,
    )
    with pytest.raises(bd.UserError, match="trained with: dense"):
        bd.load_model(tmp_path)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_loop_lowers_for_accelerators(tmp_path, platform):
    settings = {"form": "plain", "mixed_precision": True, "remat": True, "color_jitter": 0.4}
    config = bd.TrainConfig(architecture=ONE_NODE, out=tmp_path, **STREAMED, **settings)
    (plan,) = TrainingPlan.all_of(config)
    with training_driver(plan) as own:
        numbers = training_run(plan, 0).numbers
        state = jax.eval_shape(own.program.init, numbers, own.data)
        stacked = jax.tree.map(lambda x: np.zeros((2, *x.shape), x.dtype), (state, numbers))
        step = jax.jit(jax.vmap(own.program.step, (0, None, 0, None)))
        exported = jax.export.export(step, platforms=[platform])(
            stacked[0], 0, stacked[1], own.data
        )
    assert "xbf16>" in exported.mlir_module() and "callback" not in exported.mlir_module()


@pytest.mark.slow
def test_a_step_that_does_not_fit_is_rematerialised_or_else_refused(tmp_path, monkeypatch, capsys):
    settings = SMALL | {"layers": 4, "image_size": 16, "epochs": 1, "out": tmp_path}
    sizes, measure = [], driver._working_bytes
    monkeypatch.setattr(driver, "_working_bytes", lambda c: sizes.append(measure(c)) or sizes[-1])
    monkeypatch.setattr(environment, "free_bytes", lambda: 1)
    with pytest.raises(bd.UserError, match="use --remat, or lower --batch-size"):
        bd.train(CELL, remat=False, **settings)
    with pytest.raises(bd.UserError, match="free; lower --batch-size"):
        bd.train(CELL, **settings)
    assert sizes[-1] < 0.8 * sizes[0]

    monkeypatch.setattr(environment, "free_bytes", lambda: sizes[0] - 1)
    capsys.readouterr()
    assert bd.train(CELL, **settings).genotypes[0].runs[0].top1 > 0
    assert "computed again" in capsys.readouterr().err
