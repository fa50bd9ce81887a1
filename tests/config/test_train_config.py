import pytest

from beta_darts_jax import TrainConfig, UserError

NAMES = (
    "epochs batch_size learning_rate warmup_epochs weight_decay drop_path auxiliary_weight cutout"
)


def resolve(space="darts", is_large=False, images=50_000, **settings):
    config = TrainConfig(architecture="", **settings).with_recipe(space, is_large)
    return config.with_sizes(36, 20, config.image_size or 32, images)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (600, 96, 0.025, 0, 3e-4, 0.2, 0.4, 16)),
        ({"is_large": True}, (250, 1024, 0.5, 5, 3e-5, 0, 0.4, 0)),
        ({"is_large": True, "batch_size": 256}, (250, 256, 0.125, 0, 3e-5, 0, 0.4, 0)),
        ({"is_large": True, "images": 128}, (250, 128, 0.0625, 0, 3e-5, 0, 0.4, 0)),
        ({"space": "nasbench201"}, (200, 256, 0.1, 0, 5e-4, 0, 0, 0)),
        ({"space": "nasbench201", "recipe": "cifar"}, (600, 96, 0.025, 0, 3e-4, 0, 0, 16)),
        ({"drop_path": 0, "cutout": 0, "epochs": 3}, (3, 96, 0.025, 0, 3e-4, 0, 0.4, 0)),
    ],
)
def test_recipes(settings, expected):
    assert tuple(map(resolve(**settings).settings().get, NAMES.split())) == expected


def test_naming_a_default_or_how_to_run_is_the_same_training():
    named = resolve(recipe="cifar", epochs=600, remat=True, seeds=(4,), out="there")
    assert named.settings() == resolve().settings() != resolve(mixed_precision=True).settings()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "cifra"}, "did you mean cifar"),
        ({"drop_path": 1}, "below 1"),
        ({"image_size": 30}, "multiple of 4"),
        ({"space": "nasbench201", "drop_path": 0.1}, "no such part"),
        ({"is_large": True, "channels": 5}, "even"),
        ({"epochs": 3, "warmup_epochs": 3}, "leaves none"),
        ({"cutout": 33}, "side of 32"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        resolve(**settings)
