"""The settings for training a genotype from scratch."""

import dataclasses
from typing import Annotated, Any, Literal

import tyro

from beta_darts_jax.config.checks import (
    NotNegative,
    OneOf,
    Positive,
    Range,
    Share,
)
from beta_darts_jax.config.recipes import OFF, RECIPES, epochs_for
from beta_darts_jax.config.search import Derivation
from beta_darts_jax.config.shared import EXECUTION, RunConfig
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.errors import UserError

Optimizer = Literal["sgd", "rmsprop"]
Schedule = Literal["cosine", "linear", "exponential"]
ScoredSplit = Literal["test", "valid"]
Stem = Literal["cifar", "imagenet"]

RANDOM_CELLS = 2


def check_trainable(space: str) -> None:
    if space not in SPACES or not SPACES[space].network:
        raise UserError(
            f"The space {space} is for search and look-up, and has no network to train; "
            "`beta-darts lookup` tells what is known of a genotype."
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(RunConfig):
    """The settings of a training. Those that are unset come from the recipe."""

    architecture: tyro.conf.Positional[str]
    """A search's folder, a name such as DARTS_V2, a genotype in quotes, or a file with one."""
    derivation: Derivation | None = None
    """Which cell of a search to take, if DARTS+PT derived one too."""
    data: str | None = None
    """cifar10-sample, cifar10, cifar100, imagenet16-120, imagenet, tfds:NAME, or your own folder,
    .npz or CSV manifest. Unset: the search's, or else cifar10-sample."""
    holdout: Share = 0.0
    """Keep this share of the training images out, and score on them in place of the test set."""
    score_on: ScoredSplit = "test"
    """The split to score on. Choose settings with valid, which your own data may have."""
    baselines: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also train the all-3×3, a ResNet-like and random cells, and say whether they were beaten."""
    random_cells: Annotated[int, Range(int, 0, 20)] | None = None
    """How many of the baselines are random. Unset: 2."""
    recipe: Annotated[str, OneOf(tuple(RECIPES))] | None = dataclasses.field(
        default=None,
        metadata={
            "help": f"{', '.join(RECIPES)}. Unset: own for your own images; or else the space's, "
            "or in a cell space ImageNet's on it."
        },
    )
    channels: Annotated[int, Range(int, 1, 512)] | None = None
    """The first width, which scales all others. Unset: the papers', or fewer in the recipe own."""
    layers: Annotated[int, Range(int, 1, 60)] | None = None
    """The cells, or for nasbench201 those of each stage. Unset: as for channels."""
    image_size: Annotated[int, Range(int, 8, 1024)] | None = None
    """The side of the images: a multiple of 4, or for mobilenet any from 32. Unset: 224 in
    ImageNet's recipes, or else as in a search."""
    stem: Stem | None = None
    """ImageNet's divides the side by 8."""
    squeeze_excite: bool | None = None
    """Give a MobileNet's blocks squeeze-and-excitation and Swish."""
    epochs: Annotated[int, Range(int, 1, 10_000)] | None = None
    """The length of the training and of its schedules."""
    batch_size: Annotated[int, Range(int, 2, 65_536)] | None = None
    """Images in each step, or all of them if there are fewer."""
    skip_short_batch: bool | None = None
    """Learn nothing from an epoch's last batch if it is less than half full."""
    stratify_batches: bool | None = None
    """Give every batch the classes in proportion, where the labels are known beforehand."""
    optimizer: Optimizer | None = None
    """RMSProp is TensorFlow's, with a decay of 0.9 and ε = 0.001."""
    learning_rate: Positive | None = None
    """At its highest. ImageNet's is 0.5 × batch / 1024, and MobileNet's 0.016 × batch / 256."""
    learning_rate_min: NotNegative | None = None
    """What it falls towards."""
    schedule: Schedule | None = None
    """How the rate falls."""
    warmup_epochs: Annotated[int, Range(int, 0, 10_000)] | None = None
    """The rate first rises for this long. Unset: 5 in ImageNet's recipe above a batch of 256, and
    5 of every 350 in MobileNet's."""
    momentum: Share = 0.9
    """Of either optimiser."""
    nesterov: bool | None = None
    """Use Nesterov's momentum."""
    weight_decay: NotNegative | None = None
    """The strength of L2."""
    decay_norms: bool | None = None
    """Whether L2 also acts on the scales and biases of normalisation."""
    weight_averaging: Share | None = None
    """The decay of a moving average of the network, which is then scored and saved; 0 for none."""
    clip_norm: NotNegative | None = None
    """The largest norm of the gradient; 0 for no limit."""
    label_smoothing: Share | None = None
    """The share of each label that is spread over all classes."""
    auxiliary_weight: NotNegative | None = None
    """Of the auxiliary head's loss; 0 for no such head."""
    drop_path: Share | None = None
    """The chance of dropping an edge or a block rises towards this, with the epochs in the darts
    space and with the depth in mobilenet."""
    dropout: Share | None = None
    """The chance of dropping each input of a MobileNet's classifier."""
    cutout: Annotated[int, Range(int, 0, 1024)] | None = None
    """The side of a blanked square. CIFAR's recipe takes half of the image's."""
    resized_crop: bool | None = None
    """Crop at a random scale and shape, in place of padding and shifting."""
    color_jitter: Annotated[float, Range(float, 0, 1)] | None = None
    """The range of brightness, contrast and saturation. That of hue is half of it."""
    auto_augment: bool | None = None
    """AutoAugment's ImageNet policy. It turns and recolours images, which may change a label, so
    MobileNet's recipe has it only on CIFAR and ImageNet."""

    def __post_init__(self) -> None:
        self._check()
        self._set("architecture", str(self.architecture))
        if self.holdout and self.score_on == "valid":
            raise UserError(
                f"holdout is {self.holdout} and score_on is valid, but each names the images to "
                "score on; drop one."
            )
        if self.random_cells is not None and not self.baselines:
            raise UserError(f"random_cells is {self.random_cells}; add --baselines to train them.")

    def with_recipe(
        self, space: str, data_is_large: bool, data_is_own: bool = False
    ) -> TrainConfig:
        """With the recipe's values, but for those that depend on the network or the images."""
        check_trainable(space)
        recipes = SPACES[space].recipes
        usual = "own" if data_is_own and not self.data_like else recipes[data_is_large]
        recipe, lacking = self.recipe or usual, dict(SPACES[space].lacking)
        if self.image_size:
            SPACES[space].check_side(self.image_size)
        for name, fixed in lacking.items():
            if (value := getattr(self, name)) not in (None, fixed):
                cause = "takes that from the genotype" if fixed is None else "has no such part"
                raise UserError(f"{name} is {value}, but {space} {cause}; drop it.")
        defaults = RECIPES[recipe].settings | (
            RECIPES[recipe].on_large_images if data_is_large else {}
        )
        defaults["micro_batch_size"] = SPACES[space].defaults.get("micro_batch_size", 0)
        if recipe == "own":
            defaults |= SPACES[space].small_network
        return TrainConfig(**self._given(recipe=recipe, **defaults | lacking))

    def with_network(self, space: str, channels: int, layers: int, depth: int) -> TrainConfig:
        """After `with_recipe`: fills in the published network's sizes, or the genotype's depth."""
        lacking = SPACES[space].lacking
        full = self._given(channels=channels, layers=depth if "layers" in lacking else layers)
        if self.stem == "imagenet" and "stem" not in lacking and full["channels"] % 2:
            raise UserError(
                f"channels is {full['channels']}; ImageNet's stem needs an even number."
            )
        return TrainConfig(**full)

    def with_images(self, space: str, side: int, count: int, are_photos: bool) -> TrainConfig:
        """After `with_recipe`: fills in the rest.

        Args:
            are_photos: Whether they are known to keep their labels when turned or recoloured.
        """
        recipe = RECIPES[str(self.recipe)]
        cutout = side // 2 * recipe.has_cutout
        full = self._given(image_size=side, cutout=cutout, auto_augment=are_photos)
        strided = dataclasses.replace(SPACES[space], largest_side=None)
        rules = strided if self.stem == "imagenet" else SPACES[space]
        full["stem_stride"] = rules.stem_stride(side, self.stem_stride)
        batch = full["batch_size"] = min(full["batch_size"], count)
        if full["micro_batch_size"] >= batch:
            full["micro_batch_size"] = 0
        full.setdefault("epochs", epochs_for(count, batch))
        full.setdefault("learning_rate", recipe.rate_per_image * batch)
        if full["learning_rate_min"] > full["learning_rate"]:
            raise UserError(
                f"learning_rate_min ({full['learning_rate_min']}) exceeds learning_rate "
                f"({full['learning_rate']}), so the rate would rise; lower it."
            )
        full.setdefault("warmup_epochs", recipe.warmup_epochs(full["epochs"], batch))
        if full["warmup_epochs"] >= full["epochs"]:
            raise UserError(
                f"warmup_epochs ({full['warmup_epochs']}) leaves none of the {full['epochs']} "
                "epochs for the rate to fall in; lower it."
            )
        if full["cutout"] > side:
            raise UserError(f"cutout is {full['cutout']}, more than the images' side of {side}.")
        return TrainConfig(**full)

    def settings(self) -> dict[str, Any]:
        """What, with the genotype, the data and the seed, decides a resolved config's result."""
        ignored: tuple[str, ...] = "architecture", "derivation", "data", "recipe", *EXECUTION
        ignored += "baselines", "random_cells"
        off = {"operations": (), "micro_batch_size": 0, "stem_stride": 1, "score_on": "test"}
        return self._settings(ignored, OFF | off | {"mixed_precision": False})

    def _given(self, **defaults: Any) -> dict[str, Any]:
        return defaults | {name: value for name, value in vars(self).items() if value is not None}
