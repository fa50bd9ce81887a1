"""The papers' recipes for training a network from scratch, and one for a user's own images."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

STAIRCASE_EPOCHS = 350
"""The length that MobileNet's schedule is stated for. Other lengths stretch it."""
_OWN_STEPS, _OWN_FEWEST_EPOCHS, _OWN_MOST_EPOCHS = 1000, 20, 300


@dataclasses.dataclass(frozen=True)
class Recipe:
    settings: dict[str, Any]
    """Fields of `TrainConfig`. None stands for a value that follows the images or the batch."""
    on_large_images: dict[str, Any] = dataclasses.field(default_factory=dict)
    rate_per_image: float = 0.0
    """Of a batch, where `settings` has no learning rate."""
    warmup_epochs: Callable[[int, int], int] = lambda epochs, batch: 0
    has_cutout: bool = False


def epochs_for(images: int, batch: int) -> int:
    """For a recipe that names none."""
    epochs = math.ceil(_OWN_STEPS / round(images / batch))
    return min(max(epochs, _OWN_FEWEST_EPOCHS), _OWN_MOST_EPOCHS)


OFF: dict[str, Any] = {
    "optimizer": "sgd",
    "learning_rate_min": 0.0,
    "decay_norms": True,
    "weight_averaging": 0.0,
    "auto_augment": False,
    "dropout": 0.0,
    "squeeze_excite": False,
    "skip_short_batch": False,
    "stratify_batches": False,
}
"""The parts that most recipes do not have."""
_CIFAR: dict[str, Any] = OFF | {
    "epochs": 600,
    "batch_size": 96,
    "learning_rate": 0.025,
    "schedule": "cosine",
    "nesterov": False,
    "weight_decay": 3e-4,
    "clip_norm": 5.0,
    "label_smoothing": 0.0,
    "stem": "cifar",
    "auxiliary_weight": 0.4,
    "drop_path": 0.2,
    "resized_crop": False,
    "color_jitter": 0.0,
}
_LARGE_IMAGES = {"stem": "imagenet", "resized_crop": True, "image_size": 224}
_IMAGENET = (
    _CIFAR
    | {"epochs": 250, "batch_size": 1024, "learning_rate": None, "schedule": "linear"}
    | {"weight_decay": 3e-5, "label_smoothing": 0.1, "drop_path": 0.0, "color_jitter": 0.4}
    | _LARGE_IMAGES
)
RECIPES = {
    "own": Recipe(
        _CIFAR
        | {"epochs": None, "batch_size": 32, "learning_rate": 0.05, "nesterov": True}
        | {"weight_decay": 5e-4, "auxiliary_weight": 0.0, "drop_path": 0.0}
        | {"skip_short_batch": True, "stratify_batches": True}
    ),
    "cifar": Recipe(_CIFAR, has_cutout=True),
    "imagenet": Recipe(
        _IMAGENET,
        rate_per_image=0.5 / 1024,
        warmup_epochs=lambda epochs, batch: min(5, epochs // 2) if batch > 256 else 0,
    ),
    "nasbench201": Recipe(
        _CIFAR
        | {"epochs": 200, "batch_size": 256, "learning_rate": 0.1, "nesterov": True}
        | {"weight_decay": 5e-4, "clip_norm": 0.0, "auxiliary_weight": 0.0, "drop_path": 0.0}
    ),
    "mobilenet": Recipe(
        _CIFAR
        | {"epochs": STAIRCASE_EPOCHS, "batch_size": 256, "learning_rate": None}
        | {"optimizer": "rmsprop", "schedule": "exponential", "weight_averaging": 0.9999}
        | {"weight_decay": 1e-5, "decay_norms": False, "clip_norm": 0.0, "label_smoothing": 0.1}
        | {"auxiliary_weight": 0.0, "dropout": 0.2, "squeeze_excite": True, "auto_augment": None},
        on_large_images=_LARGE_IMAGES,
        rate_per_image=0.016 / 256,
        warmup_epochs=lambda epochs, _: round(5 * epochs / STAIRCASE_EPOCHS),
    ),
    "cnas-cifar": Recipe(_CIFAR | {"learning_rate_min": 0.001}, has_cutout=True),
    "cnas-imagenet": Recipe(
        _IMAGENET | {"batch_size": 256, "learning_rate": 0.1, "drop_path": 0.2}
    ),
}
