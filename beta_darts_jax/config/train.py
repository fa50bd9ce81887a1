"""The settings for training a genotype from scratch, and the papers' recipes."""

import dataclasses
from typing import Any, Literal, get_args

import tyro

from beta_darts_jax.config.checks import FLAG, NOT_NEGATIVE, POSITIVE, OneOf, Range
from beta_darts_jax.config.search import Derivation
from beta_darts_jax.config.shared import EXECUTION, SHARED_RULES, RunConfig
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.errors import UserError

Recipe = Literal["cifar", "imagenet", "nasbench201"]
Schedule = Literal["cosine", "linear"]
Stem = Literal["cifar", "imagenet"]

_CIFAR: dict[str, Any] = {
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
RECIPES: dict[str, dict[str, Any]] = {
    "cifar": _CIFAR,
    "imagenet": _CIFAR
    | {"epochs": 250, "batch_size": 1024, "learning_rate": None, "schedule": "linear"}
    | {"weight_decay": 3e-5, "label_smoothing": 0.1, "stem": "imagenet", "drop_path": 0.0}
    | {"resized_crop": True, "color_jitter": 0.4, "image_size": 224},
    "nasbench201": _CIFAR
    | {"epochs": 200, "batch_size": 256, "learning_rate": 0.1, "nesterov": True}
    | {"weight_decay": 5e-4, "clip_norm": 0.0, "auxiliary_weight": 0.0, "drop_path": 0.0},
}
_NO_EXTRAS = {"stem": "cifar", "auxiliary_weight": 0.0, "drop_path": 0.0}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(RunConfig):
    """The settings of a training. Those that are unset come from the recipe."""

    architecture: tyro.conf.Positional[str]
    """A search's folder, a name such as DARTS_V2, a genotype in quotes, or a file with one."""
    derivation: Derivation | None = None
    """Which cell of a search to take, if DARTS+PT derived one too."""
    data: str | None = None
    """cifar10-sample, cifar10, cifar100, imagenet16-120, imagenet, tfds:NAME, or a folder with
    train/ and test/. Unset: the search's, or else cifar10-sample."""
    holdout: float = 0.0
    """Keep this share of the training images out, and score on them in place of the test set."""
    recipe: Recipe | None = None
    """Unset: imagenet for ImageNet and folders, or else the space's own."""
    channels: int | None = None
    """The width of the first stage. Unset: 36, 48 on ImageNet, 16 for nasbench201."""
    layers: int | None = None
    """Unset: 20 cells, 14 on ImageNet, 5 in each stage for nasbench201."""
    image_size: int | None = None
    """The side of the images, a multiple of 4. Unset: 224 on ImageNet, or else as in a search."""
    stem: Stem | None = None
    """ImageNet's divides the side by 8."""
    epochs: int | None = None
    """The length of the training and of its schedules."""
    batch_size: int | None = None
    """Images in each step, or all of them if there are fewer."""
    learning_rate: float | None = None
    """At its highest. ImageNet's is 0.5 at a batch of 1024, and follows the batch's size."""
    schedule: Schedule | None = None
    """How the rate falls, from epoch to epoch."""
    warmup_epochs: int | None = None
    """The rate first rises for this long. ImageNet's recipe takes 5 above a batch of 256."""
    momentum: float = 0.9
    """Of SGD."""
    nesterov: bool | None = None
    """Use Nesterov's momentum."""
    weight_decay: float | None = None
    """L2 on every weight."""
    clip_norm: float | None = None
    """The largest norm of the gradient; 0 for no limit."""
    label_smoothing: float | None = None
    """The share of each label that is spread over all classes."""
    auxiliary_weight: float | None = None
    """Of the auxiliary head's loss; 0 for no such head."""
    drop_path: float | None = None
    """The chance of dropping an edge, which rises from 0 towards this."""
    cutout: int | None = None
    """The side of a blanked square. CIFAR's recipe takes half of the image's."""
    resized_crop: bool | None = None
    """Crop at a random scale and shape, in place of padding and shifting."""
    color_jitter: float | None = None
    """The range of brightness, contrast and saturation. That of hue is half of it."""

    def __post_init__(self) -> None:
        self._check(_RULES)
        self._set("architecture", str(self.architecture))
        if self.data is not None:
            self._set("data", str(self.data))

    def with_recipe(self, space: str, data_is_large: bool) -> "TrainConfig":
        """With the recipe's values, but for those that depend on the network or the images."""
        recipe = self.recipe or ("imagenet" if data_is_large else SPACES[space].recipes[0])
        given = {name: value for name, value in vars(self).items() if value is not None}
        defaults = RECIPES[recipe] | ({} if space == "darts" else _NO_EXTRAS)
        full: dict[str, Any] = defaults | given | {"recipe": recipe}
        for name, off in () if space == "darts" else _NO_EXTRAS.items():
            if full[name] != off:
                raise UserError(f"{name} is {full[name]}, but {space} has no such part; drop it.")
        return TrainConfig(**full)

    def with_sizes(self, channels: int, layers: int, side: int, images: int) -> "TrainConfig":
        """After `with_recipe`: fills in the rest, from the published network and the images."""
        defaults: dict[str, Any] = {"channels": channels, "layers": layers, "image_size": side}
        defaults["cutout"] = side // 2 * (self.recipe == "cifar")
        full = defaults | {name: value for name, value in vars(self).items() if value is not None}
        batch = full["batch_size"] = min(full["batch_size"], images)
        is_large = self.recipe == "imagenet" and batch > 256
        full.setdefault("learning_rate", 0.5 * batch / 1024)  # Only ImageNet's recipe has none.
        full.setdefault("warmup_epochs", min(5, full["epochs"] // 2) * is_large)
        if full["warmup_epochs"] >= full["epochs"]:
            raise UserError(
                f"warmup_epochs ({full['warmup_epochs']}) leaves none of the {full['epochs']} "
                "epochs for the rate to fall in; lower it."
            )
        if full["stem"] == "imagenet" and full["channels"] % 2:
            raise UserError(
                f"channels is {full['channels']}; ImageNet's stem needs an even number."
            )
        if full["cutout"] > side:
            raise UserError(f"cutout is {full['cutout']}, more than the images' side of {side}.")
        return TrainConfig(**full)

    def settings(self) -> dict[str, Any]:
        """What, with the genotype, the data and the seed, decides a resolved config's result."""
        ignored = "architecture", "derivation", "data", "recipe", *EXECUTION
        return self._settings(ignored, {"operations": (), "mixed_precision": False})


_SHARE = Range(float, 0, 1, below_high=True)
_RULES: dict[str, OneOf | Range] = SHARED_RULES | {
    "derivation": OneOf(get_args(Derivation)),
    "holdout": _SHARE,
    "recipe": OneOf(get_args(Recipe)),
    "channels": Range(int, 1, 512),
    "layers": Range(int, 1, 60),
    "image_size": Range(int, 8, 1024),
    "stem": OneOf(get_args(Stem)),
    "epochs": Range(int, 1, 10_000),
    "batch_size": Range(int, 2, 65_536),
    "learning_rate": POSITIVE,
    "schedule": OneOf(get_args(Schedule)),
    "warmup_epochs": Range(int, 0, 10_000),
    "momentum": _SHARE,
    "nesterov": FLAG,
    "weight_decay": NOT_NEGATIVE,
    "clip_norm": NOT_NEGATIVE,
    "label_smoothing": _SHARE,
    "auxiliary_weight": NOT_NEGATIVE,
    "drop_path": _SHARE,
    "cutout": Range(int, 0, 1024),
    "resized_crop": FLAG,
    "color_jitter": Range(float, 0, 1),
}
