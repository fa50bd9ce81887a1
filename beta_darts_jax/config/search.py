"""The settings of a search."""

import dataclasses
import math
import numbers
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

from beta_darts_jax.config.methods import METHODS
from beta_darts_jax.errors import UserError

Form = Literal["plain", "tuned"]
Precision = Literal["float32", "tensorfloat32"]
Stop = Literal[1, 2, 3, "never"]

SAMPLE = "cifar10-sample"
SPACE_NAMES = ("nasbench201",)
PAPER_CHANNELS, PAPER_LAYERS, PAPER_LAMBDA = 16, 5, 50.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The settings of a search, which default to the paper's."""

    space: str = "nasbench201"
    """The search space."""
    method: str = "beta-darts++"
    """darts, darts-flooding, beta-darts or beta-darts++."""
    data: str = SAMPLE
    """cifar10-sample (bundled), cifar10, cifar100, imagenet16-120 or tfds:NAME."""
    data_dir: Path | None = None
    """The folder or archive that holds the data set, or the folder to download it to."""
    data_fraction: float | None = None
    """The share of the training set that w and α use together. Unset: all there is."""
    weight_share: float = 0.5
    """The share of those images that trains w; the rest train α."""
    image_size: int | None = None
    """Resize images to this side, a multiple of 4. Unset: their own up to 64, or else 32."""
    channels: int = PAPER_CHANNELS
    """The width of the first stage."""
    layers: int = PAPER_LAYERS
    """Cells in each of the three stages."""
    epochs: int = 100
    """The length of the search and of its schedules."""
    batch_size: int = 64
    """Images in each w batch and each α batch."""
    lambda_max: float | None = None
    """The end of Beta-Decay's linear rise from 0. Unset: 50 if the method has Beta-Decay."""
    flood_level: float | None = None
    """The level that the training loss is held at. Unset: the paper's if the method floods."""
    stop: Stop = "never"
    """Stop when one edge (1), half of the edges (2) or all edges (3) are determined."""
    weight_lr: float = 0.025
    """The learning rate of w at the start of its cosine schedule."""
    weight_lr_min: float = 0.001
    """The learning rate of w in the last epoch."""
    momentum: float = 0.9
    """SGD momentum."""
    weight_decay: float = 3e-4
    """L2 on w."""
    clip_norm: float = 5.0
    """The largest norm of the gradient of w."""
    clip_mixture: bool = True
    """Count the mixing weights' gradient in that norm, as the authors' program does."""
    alpha_lr: float = 3e-4
    """Adam's learning rate for α."""
    alpha_decay: float = 1e-3
    """L2 on α."""

    seeds: tuple[int, ...] = (0,)
    """One run for each. More seeds extend an existing search."""
    out: Path | None = None
    """The search's folder. Unset: a folder under ./runs, named by the settings and data."""
    form: Form | None = None
    """How the layers are computed. Unset: tuned on a CPU, plain elsewhere."""
    precision: Precision | None = None
    """Of matrix products. Unset: tensorfloat32 on a GPU, float32 elsewhere."""
    max_parallel: int | None = None
    """The most seeds to run together. Unset: as many as memory allows."""
    checkpoint_seconds: float = 60.0
    """The time between checkpoints."""

    def __post_init__(self) -> None:
        for name, options in _OPTIONS.items():
            value = getattr(self, name)
            if value not in options:
                listed = ", ".join(repr(option) for option in options if option is not None)
                raise UserError(f"{name} is {value!r}; choose one of {listed}.")
            object.__setattr__(self, name, options[options.index(value)])  # Not NumPy's 3, say.
        for name, limits in _RANGES.items():
            if getattr(self, name) is not None or getattr(SearchConfig, name) is not None:
                object.__setattr__(self, name, limits.check(name, getattr(self, name)))
        for name in ("data_dir", "out"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, Path(getattr(self, name)).expanduser())

        listed_seeds = self.seeds if isinstance(self.seeds, Iterable) else [self.seeds]
        seeds = tuple(_Range(int, 0, 2**32 - 1).check("a seed", seed) for seed in listed_seeds)
        object.__setattr__(self, "seeds", seeds)
        if not seeds or len(set(seeds)) < len(seeds):
            raise UserError(f"seeds is {list(seeds)}; give at least one seed, and each only once.")
        if self.image_size and self.image_size % 4:
            raise UserError(f"image_size is {self.image_size}; it must be a multiple of 4.")
        if self.weight_lr_min > self.weight_lr:
            raise UserError(
                f"weight_lr_min ({self.weight_lr_min}) exceeds weight_lr ({self.weight_lr}), "
                "so the rate would rise; lower weight_lr_min."
            )

    def resolved(self, available_fraction: float, chance_loss: float) -> "SearchConfig":
        """This config with the method's and the data's defaults filled in.

        Args:
            available_fraction: How much of the training set is at hand.
            chance_loss: The entropy of the training labels.
        """
        method = METHODS[self.method]
        fraction = self.data_fraction or available_fraction
        if fraction > available_fraction:
            raise UserError(
                f"data_fraction is {fraction}, but {self.data} holds only {available_fraction} "
                "of its data set; lower it, or use --data cifar10."
            )
        flood_level = self.flood_level
        if flood_level is None:
            only_shallower = (
                self.layers < PAPER_LAYERS and self.channels >= PAPER_CHANNELS and fraction == 1
            )
            # The paper's levels are for ten classes; with fewer they would exceed the chance loss.
            scale = min(1.0, chance_loss / math.log(10))
            flood_level = round(method.flooding * (0.5 if only_shallower else 1.0) * scale, 2)
        if flood_level >= chance_loss:
            raise UserError(
                f"flood_level is {flood_level}, but guessing already has a loss of "
                f"{chance_loss:.2f} on this data, so the network would not learn; lower it."
            )
        default_lambda = method.beta_decay * PAPER_LAMBDA
        lambda_max = default_lambda if self.lambda_max is None else self.lambda_max
        return dataclasses.replace(
            self, data_fraction=fraction, flood_level=flood_level, lambda_max=lambda_max
        )

    def settings(self) -> dict[str, Any]:
        """The fields that, with the data and the seed, decide a resolved config's result."""
        return {k: v for k, v in dataclasses.asdict(self).items() if k not in _NOT_SETTINGS}


@dataclasses.dataclass(frozen=True)
class _Range:
    kind: type
    low: float
    high: float = 1e30
    above_low: bool = False
    below_high: bool = False

    def check(self, name: str, value: Any) -> Any:
        """`value` as a plain int or float, if it lies in the range."""
        is_number = isinstance(value, numbers.Integral if self.kind is int else numbers.Real)
        excluded = [self.low] * self.above_low + [self.high] * self.below_high
        if is_number and self.low <= value <= self.high and value not in excluded:
            return self.kind(value)
        raise UserError(
            f"{name} is {value!r}; it must be a {'whole ' * (self.kind is int)}number "
            f"{'above' if self.above_low else 'of at least'} {self.low} and "
            f"{'below' if self.below_high else 'at most'} {self.high}."
        )


_OPTIONS: dict[str, tuple[Any, ...]] = {
    "space": SPACE_NAMES,
    "method": tuple(METHODS),
    "stop": get_args(Stop),
    "clip_mixture": (True, False),
    "form": (*get_args(Form), None),
    "precision": (*get_args(Precision), None),
}
_RANGES = {
    "data_fraction": _Range(float, 0, 1, above_low=True),
    "weight_share": _Range(float, 0, 1, above_low=True, below_high=True),
    "image_size": _Range(int, 8, 256),
    "channels": _Range(int, 1, 256),
    "layers": _Range(int, 1, 20),
    "epochs": _Range(int, 1, 10_000),
    "batch_size": _Range(int, 2, 65_536),
    "lambda_max": _Range(float, 0),
    "flood_level": _Range(float, 0),
    "weight_lr": _Range(float, 0, above_low=True),
    "weight_lr_min": _Range(float, 0),
    "momentum": _Range(float, 0, 1, below_high=True),
    "weight_decay": _Range(float, 0),
    "clip_norm": _Range(float, 0, above_low=True),
    "alpha_lr": _Range(float, 0, above_low=True),
    "alpha_decay": _Range(float, 0),
    "max_parallel": _Range(int, 1, 65_536),
    "checkpoint_seconds": _Range(float, 0),
}
# Presets resolve to other fields, the data has its fingerprint, and the rest is only execution.
_NOT_SETTINGS = {
    *("method", "data", "data_dir", "image_size"),
    *("seeds", "out", "form", "precision", "max_parallel", "checkpoint_seconds"),
}
