import math

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.config.presets import PRESETS
from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.runs.training_plan import TrainingPlan

FAST = PRESETS["fast"]


def plan_of(**settings):
    return Plan.of(bd.SearchConfig(preset="fast", **settings))


def write_images(path, count, side=8):
    images = np.random.default_rng(0).integers(256, size=(count + 10, side, side), dtype=np.uint8)
    labels = np.arange(count + 10) % 2
    np.savez(
        path,
        **{"train_images": images[10:], "train_labels": labels[10:]},
        **{"test_images": images[:10], "test_labels": labels[:10]},
    )
    return path


@pytest.mark.parametrize("count", [20, 333, FAST.images, 3 * FAST.images + 1])
def test_any_amount_of_data_gets_the_same_budget(tmp_path, count):
    plan = plan_of(data=write_images(tmp_path / "set.npz", count))
    epoch = math.ceil(plan.split.weight_images / plan.config.batch_size)
    assert plan.split.weight_images + plan.split.alpha_images == min(count, FAST.images)
    assert FAST.steps <= plan.config.epochs * epoch < FAST.steps + epoch
    assert plan.images.shape[:2] == (FAST.side, FAST.side)


def test_more_data_or_classes_make_it_longer_and_keep_its_schedule():
    config = bd.SearchConfig(preset="fast", data_fraction=1).resolved(1, 2.3, images=200_000)
    assert config.epochs == FAST.epochs
    config = bd.SearchConfig(preset="fast").resolved(1, 8.0, classes=4000, images=200_000)
    assert (config.data_fraction, config.epochs) == (0.2, FAST.epochs)


def test_it_is_the_search_that_its_settings_spell_out():
    plan = plan_of()
    names = "data_fraction", "epochs", "lambda_max", *FAST.settings
    spelled = {name: getattr(plan.config, name) for name in names}
    assert Plan.of(bd.SearchConfig(image_size=FAST.side, **spelled)).identity == plan.identity
    assert plan.label == "beta-darts++, preset=fast"


def test_given_options_win():
    given = {"channels": 16, "epochs": 3, "data_fraction": 0.01, "lambda_max": 50, "batch_size": 64}
    plan = plan_of(image_size=32, **given)
    assert given.items() <= vars(plan.config).items() and plan.images.shape == (32, 32, 3)
    assert plan.label == "beta-darts++, preset=fast, lambda_max=50"


def test_a_method_without_a_regulariser_gets_none():
    config = plan_of(method="darts").config
    assert (config.lambda_max, config.channels) == (0, FAST.settings["channels"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"space": "darts"}, "tuned for nasbench201"), ({"method": "cnas"}, "differentiable")],
)
def test_it_is_refused_where_it_was_not_tuned(settings, cause):
    with pytest.raises(bd.UserError, match=cause):
        plan_of(**settings)


def test_a_comparison_does_not_drop_it_for_one_method(tmp_path):
    with pytest.raises(bd.UserError, match="differentiable"):
        bd.compare(preset="fast", methods=["darts", "cnas"], out=tmp_path)


@pytest.mark.slow
def test_a_training_keeps_the_images_at_their_own_size(tmp_path):
    data, small = write_images(tmp_path / "set.npz", 8, side=28), {"channels": 2, "layers": 1}
    bd.search(preset="fast", data=data, epochs=1, out=tmp_path / "found", **small)
    (plan,) = TrainingPlan.all_of(bd.TrainConfig(architecture=str(tmp_path / "found")))
    assert plan.sets.shape[:2] == (28, 28)
