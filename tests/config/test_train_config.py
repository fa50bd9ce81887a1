import pytest

from beta_darts_jax import TrainConfig, UserError

NAMES = (
    "epochs batch_size learning_rate warmup_epochs weight_decay drop_path auxiliary_weight cutout"
)


def resolve(space="darts", is_large=False, images=50_000, are_photos=True, own=False, **settings):
    config = TrainConfig(architecture="", **settings).with_recipe(space, is_large, own)
    config = config.with_network(space, 36, 20, 21)
    return config.with_images(space, config.image_size or 32, images, are_photos)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (600, 96, 0.025, 0, 3e-4, 0.2, 0.4, 16)),
        ({"recipe": "cnas-cifar"}, (600, 96, 0.025, 0, 3e-4, 0.2, 0.4, 16)),
        ({"recipe": "cnas-imagenet"}, (250, 256, 0.1, 0, 3e-5, 0.2, 0.4, 0)),
        ({"is_large": True}, (250, 1024, 0.5, 5, 3e-5, 0, 0.4, 0)),
        ({"is_large": True, "batch_size": 256}, (250, 256, 0.125, 0, 3e-5, 0, 0.4, 0)),
        ({"is_large": True, "images": 128}, (250, 128, 0.0625, 0, 3e-5, 0, 0.4, 0)),
        ({"space": "nasbench201"}, (200, 256, 0.1, 0, 5e-4, 0, 0, 0)),
        ({"space": "nasbench201", "recipe": "cifar"}, (600, 96, 0.025, 0, 3e-4, 0, 0, 16)),
        ({"space": "mobilenet"}, (350, 256, 0.016, 5, 1e-5, 0.2, 0, 0)),
        (
            {"space": "mobilenet", "batch_size": 64, "epochs": 140},
            (140, 64, 0.004, 2, 1e-5, 0.2, 0, 0),
        ),
        ({"space": "mobilenet", "recipe": "cifar"}, (600, 96, 0.025, 0, 3e-4, 0.2, 0, 16)),
        ({"own": True}, (20, 32, 0.05, 0, 5e-4, 0, 0, 0)),
        ({"own": True, "images": 546, "space": "nasbench201"}, (59, 32, 0.05, 0, 5e-4, 0, 0, 0)),
        ({"own": True, "images": 20, "space": "mobilenet"}, (300, 20, 0.05, 0, 5e-4, 0, 0, 0)),
        ({"own": True, "data_like": "cifar10"}, (600, 96, 0.025, 0, 3e-4, 0.2, 0.4, 16)),
        ({"drop_path": 0, "cutout": 0, "epochs": 3}, (3, 96, 0.025, 0, 3e-4, 0, 0.4, 0)),
    ],
)
def test_recipes(settings, expected):
    assert tuple(map(resolve(**settings).settings().get, NAMES.split())) == expected


def test_only_mobilenets_recipe_has_its_parts():
    parts = {"optimizer": "rmsprop", "decay_norms": False, "weight_averaging": 0.9999}
    parts |= {"auto_augment": True, "dropout": 0.2, "squeeze_excite": True, "micro_batch_size": 64}
    assert resolve("mobilenet").settings().items() >= parts.items()
    for other in (resolve(), resolve(is_large=True), resolve("nasbench201")):
        assert not other.settings().keys() & parts.keys()
    borrowed = resolve(recipe="mobilenet").settings().keys() & parts.keys()
    assert borrowed == {"optimizer", "decay_norms", "weight_averaging", "auto_augment"}


def test_mobilenets_recipe_follows_the_images():
    small, large = resolve("mobilenet"), resolve("mobilenet", True, are_photos=False)
    assert (small.image_size, small.resized_crop, small.layers) == (32, False, 21)
    assert (large.image_size, large.resized_crop, large.auto_augment) == (224, True, False)
    assert resolve("mobilenet", are_photos=False, auto_augment=True).auto_augment
    assert resolve("mobilenet", image_size=33, channels=5).image_size == 33


def test_parts_as_large_as_the_batch_are_no_parts():
    assert resolve(micro_batch_size=96).settings() == resolve().settings()
    assert resolve(micro_batch_size=48).settings()["micro_batch_size"] == 48
    assert resolve("mobilenet", images=60).micro_batch_size == 0


def test_naming_a_default_or_how_to_run_is_the_same_training():
    named = resolve(recipe="cifar", epochs=600, remat=True, seeds=(4,), out="there", baselines=True)
    assert named.settings() == resolve().settings() != resolve(mixed_precision=True).settings()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "cifra"}, "did you mean cifar"),
        ({"recipe": "cnas-cifar", "learning_rate": 1e-4}, r"learning_rate_min \(0.001\)"),
        ({"drop_path": 1}, "below 1"),
        ({"image_size": 30}, "multiple of 4"),
        ({"space": "nasbench201", "drop_path": 0.1}, "no such part"),
        ({"squeeze_excite": True}, "no such part"),
        ({"space": "mobilenet", "auxiliary_weight": 0.4}, "no such part"),
        ({"space": "mobilenet", "layers": 4}, "takes that from the genotype"),
        ({"space": "mobilenet", "image_size": 28}, "32 or more"),
        ({"space": "nasbench1shot1"}, "for search and look-up"),
        ({"space": "nasbench1shot1-2", "recipe": "cifar"}, "for search and look-up"),
        ({"is_large": True, "channels": 5}, "even"),
        ({"epochs": 3, "warmup_epochs": 3}, "leaves none"),
        ({"holdout": 0.1, "score_on": "valid"}, "drop one"),
        ({"random_cells": 3}, "add --baselines"),
        ({"cutout": 33}, "side of 32"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        resolve(**settings)
