"""The settings of a search."""

import contextlib
import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

from beta_darts_jax.config import methods
from beta_darts_jax.config.checks import OneOf, Range, as_tuple
from beta_darts_jax.config.functions import Function, Probed, check_function, name_of
from beta_darts_jax.errors import UserError

Form = Literal["plain", "tuned"]
Precision = Literal["float32", "tensorfloat32"]
Stop = Literal[1, 2, 3, "never"]
Diagnostic = Literal["accuracy", "hessian"]
Derivation = Literal["argmax", "perturbation"]

SAMPLE = "cifar10-sample"
SPACE_NAMES = ("nasbench201",)
PAPER_CHANNELS, PAPER_LAYERS = 16, 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The settings of a search, which default to the paper's."""

    space: str = "nasbench201"
    """The search space."""
    method: str = "beta-darts++"
    """darts, darts-second-order, darts-flooding, beta-darts, beta-darts++, rdarts-l2, sdarts-rs,
    sdarts-adv, snas, beta-rdarts-l2, beta-sdarts-rs, beta-snas, gdas, pc-darts or darts-minus."""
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
    """The regulariser's greatest strength. Unset: 50 if there is one (5 with SNAS)."""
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
    weight_decay: float | None = None
    """L2 on w. Unset: 3e-4, or 81e-4 for RDARTS-L2."""
    clip_norm: float = 5.0
    """The largest norm of the gradient of w."""
    clip_mixture: bool = True
    """Count the mixing weights' gradient in that norm, as the authors' program does."""
    alpha_lr: float = 3e-4
    """Adam's learning rate for α."""
    alpha_decay: float = 1e-3
    """L2 on α."""
    decouple_alpha_decay: bool = False
    """Apply alpha_decay after Adam, as weight decay, in place of L2."""
    shuffle_labels: bool = False
    """A control: search with the labels dealt out to the images at random."""

    regularizer: Function | None = None
    """On α: beta-decay, beta-global, beta-zero or FILE.py:NAME. Naming one turns it on."""
    lambda_schedule: methods.LambdaSchedule | None = None
    """How λ moves between lambda_min and lambda_max. Unset: rising."""
    lambda_min: float | None = None
    """The start of a rising λ, or the end of a falling one. Unset: 0."""
    weight_loss: Function | None = None
    """Your own loss for w, as FILE.py:NAME. Unset: the cross-entropy."""
    operations: tuple[Function, ...] = ()
    """Your own candidate operations, each as FILE.py:NAME, added to the space's."""
    relaxation: methods.Relaxation | None = None
    """From α to the edges' weights: DARTS, SNAS or GDAS. Unset: the method's."""
    temperature_start: float | None = None
    """Of a Gumbel relaxation. Unset: 10."""
    temperature_end: float | None = None
    """Unset: 1 for gumbel, 0.1 for hard-gumbel."""
    perturbation: methods.Perturbation | None = None
    """Of β in the w step (SDARTS). Unset: the method's."""
    epsilon_start: float | None = None
    """The perturbation's radius. Unset: 0.03."""
    epsilon_end: float | None = None
    """Unset: 0.3."""
    hypergradient: methods.Hypergradient | None = None
    """How α's gradient is estimated. Unset: the method's."""
    channel_groups: int | None = None
    """Only one of this many groups of channels meets the operations. Unset: 1, 4 for PC-DARTS."""
    auxiliary_skip: float | None = None
    """The first weight of an extra skip on each edge; it falls to 0. Unset: 0, 1 for DARTS-."""
    first_update: methods.Level | None = None
    """Which of the two a step updates first. Unset: alpha, or weights for GDAS."""
    frozen_share: float | None = None
    """The share of the epochs, at the start, that train w alone. Unset: 0, 0.3 for PC-DARTS."""

    diagnostics: tuple[Diagnostic, ...] = ()
    """Costly measurements to add to the history."""
    diagnose_every: int = 1
    """The epochs between those measurements."""
    derivation: Derivation = "argmax"
    """How the finished supernet becomes a cell: the largest α, or DARTS+PT."""
    tuning_epochs: int = 5
    """The epochs that DARTS+PT trains between two of its decisions."""

    seeds: tuple[int, ...] = (0,)
    """One run for each. More seeds extend an existing search."""
    out: Path | None = None
    """The search's folder. Unset: a folder under ./runs, named by the settings and data."""
    form: Form | None = None
    """How the layers are computed. Unset: tuned on a CPU, plain elsewhere."""
    precision: Precision | None = None
    """Of matrix products. Unset: tensorfloat32 on a GPU, float32 elsewhere."""
    max_parallel: int | None = None
    """The most seeds to run together. Unset: one on a CPU, elsewhere as many as memory allows."""
    checkpoint_seconds: float = 60.0
    """The time between checkpoints."""

    def __post_init__(self) -> None:
        def normalize(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        for name, rule in _RULES.items():
            if getattr(self, name) is not None or getattr(SearchConfig, name) is not None:
                normalize(name, rule.check(name, getattr(self, name)))
        for name in ("data_dir", "out"):
            if getattr(self, name) is not None:
                normalize(name, Path(getattr(self, name)).expanduser())
        known = OneOf(get_args(Diagnostic))
        asked = {known.check("a diagnostic", each) for each in as_tuple(self.diagnostics)}
        normalize("diagnostics", tuple(sorted(asked)))
        normalize("operations", as_tuple(self.operations))
        self._check_functions()

        seeds = tuple(Range(int, 0, 2**32 - 1).check("a seed", s) for s in as_tuple(self.seeds))
        normalize("seeds", seeds)
        if not seeds or len(set(seeds)) < len(seeds):
            raise UserError(f"seeds is {list(seeds)}; give at least one seed, and each only once.")
        if self.image_size and self.image_size % 4:
            raise UserError(f"image_size is {self.image_size}; it must be a multiple of 4.")
        if self.weight_lr_min > self.weight_lr:
            raise UserError(
                f"weight_lr_min ({self.weight_lr_min}) exceeds weight_lr ({self.weight_lr}), "
                "so the rate would rise; lower weight_lr_min."
            )

    def _check_functions(self) -> None:
        if self.regularizer is not None:
            check_function("regularizer", self.regularizer, methods.REGULARIZERS)
        if self.weight_loss is not None:
            check_function("weight_loss", self.weight_loss)
        for operation in self.operations:
            check_function("an operation", operation)
            if not re.fullmatch(r"\w+", name_of(operation)):
                raise UserError(
                    f"An operation is called {name_of(operation)!r}, which cannot stand in a "
                    "genotype; define it with `def`."
                )

    @property
    def has_functions(self) -> bool:
        own_regularizer = self.regularizer not in (None, *methods.REGULARIZERS)
        return own_regularizer or bool(self.weight_loss or self.operations)

    def label(self, also: Iterable[str] = ()) -> str:
        """The method's name, each setting that makes it another method, and those in `also`."""
        plain = methods.with_preset(vars(SearchConfig(method=self.method)))
        changed = [
            name
            for name in _METHOD_SETTINGS
            if getattr(self, name) not in (getattr(SearchConfig, name), plain[name])
        ]
        return describe(self.method, {name: getattr(self, name) for name in (*changed, *also)})

    def resolved(self, available_fraction: float, chance_loss: float) -> "SearchConfig":
        """This config with the method's and the data's defaults filled in.

        Args:
            available_fraction: How much of the training set is at hand.
            chance_loss: The entropy of the training labels.
        """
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
            flood_level = methods.default_flood_level(self.method, only_shallower, chance_loss)
        if flood_level >= chance_loss:
            raise UserError(
                f"flood_level is {flood_level}, but guessing already has a loss of "
                f"{chance_loss:.2f} on this data, so the network would not learn; lower it."
            )
        resolved: methods.Settings = {"data_fraction": fraction, "flood_level": flood_level}
        if not self.diagnostics:
            resolved["diagnose_every"] = SearchConfig.diagnose_every
        return SearchConfig(**methods.resolve_method(vars(self)) | resolved)

    def settings(self) -> dict[str, Any]:
        """What, with the data and the seed, decides a resolved config's search, as JSON values.

        A part of the step that is switched off is left out, so new parts rename no run.
        """
        settings = {}
        for name, value in vars(self).items():
            if name not in _NOT_SETTINGS and value != OFF.get(name):
                settings[name] = _identify(value)
        if self.operations:
            names = map(name_of, self.operations)
            settings["operations"] = list(
                map(" = ".join, zip(names, settings["operations"], strict=True))
            )
        return settings


def describe(method: str, changes: dict[str, Any]) -> str:
    """As in "darts, lambda_max=5"."""

    def show(value: Any) -> str:
        if isinstance(value, tuple | list):
            return "+".join(map(show, value))
        if callable(value) or ".py:" in str(value):
            return name_of(value)
        return str(value).removesuffix(".0")

    return ", ".join([method, *(f"{name}={show(value)}" for name, value in changes.items())])


def parse_setting(name: str, text: str) -> Any:
    """The value that `describe` shows as `text`."""
    if isinstance(getattr(SearchConfig, name, None), tuple):
        return tuple(filter(None, text.split("+")))
    if name in _RULES:
        for convert in (int, float, {"true": True, "false": False}.__getitem__):
            with contextlib.suppress(ValueError, KeyError):
                return convert(text.lower())
    return text


def _identify(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_identify, value))
    return f"function {value.fingerprint}" if isinstance(value, Probed) else value


_FLAG = OneOf((True, False))
_POSITIVE, _NOT_NEGATIVE = Range(float, 0, above_low=True), Range(float, 0)
_RULES: dict[str, OneOf | Range] = {
    "space": OneOf(SPACE_NAMES),
    "method": OneOf(tuple(methods.METHODS)),
    "data_fraction": Range(float, 0, 1, above_low=True),
    "weight_share": Range(float, 0, 1, above_low=True, below_high=True),
    "image_size": Range(int, 8, 256),
    "channels": Range(int, 1, 256),
    "layers": Range(int, 1, 20),
    "epochs": Range(int, 1, 10_000),
    "batch_size": Range(int, 2, 65_536),
    "lambda_max": _NOT_NEGATIVE,
    "flood_level": _NOT_NEGATIVE,
    "stop": OneOf(get_args(Stop)),
    "weight_lr": _POSITIVE,
    "weight_lr_min": _NOT_NEGATIVE,
    "momentum": Range(float, 0, 1, below_high=True),
    "weight_decay": _NOT_NEGATIVE,
    "clip_norm": _POSITIVE,
    "clip_mixture": _FLAG,
    "alpha_lr": _POSITIVE,
    "alpha_decay": _NOT_NEGATIVE,
    "decouple_alpha_decay": _FLAG,
    "shuffle_labels": _FLAG,
    "lambda_schedule": OneOf(get_args(methods.LambdaSchedule)),
    "lambda_min": _NOT_NEGATIVE,
    "relaxation": OneOf(get_args(methods.Relaxation)),
    "temperature_start": _POSITIVE,
    "temperature_end": _POSITIVE,
    "perturbation": OneOf(get_args(methods.Perturbation)),
    "epsilon_start": Range(float, 0, 1),
    "epsilon_end": Range(float, 0, 1),
    "hypergradient": OneOf(get_args(methods.Hypergradient)),
    "channel_groups": Range(int, 1, 16),
    "auxiliary_skip": _NOT_NEGATIVE,
    "first_update": OneOf(get_args(methods.Level)),
    "frozen_share": Range(float, 0, 1, below_high=True),
    "diagnose_every": Range(int, 1, 10_000),
    "derivation": OneOf(get_args(Derivation)),
    "tuning_epochs": Range(int, 1, 1_000),
    "form": OneOf(get_args(Form)),
    "precision": OneOf(get_args(Precision)),
    "max_parallel": Range(int, 1, 65_536),
    "checkpoint_seconds": _NOT_NEGATIVE,
}
_METHOD_SETTINGS = (
    *methods.DARTS,
    *("lambda_max", "flood_level", "decouple_alpha_decay", "weight_loss", "operations"),
    *("temperature_start", "temperature_end", "epsilon_start", "epsilon_end"),
    *("shuffle_labels", "derivation"),
)
OFF = {name: value for name, value in methods.DARTS.items() if name != "weight_decay"} | {
    name: getattr(SearchConfig, name)
    for name in (
        "decouple_alpha_decay",
        "shuffle_labels",
        "operations",
        "diagnostics",
        "diagnose_every",
    )
}
# Presets resolve to other fields, the data has its fingerprint, a derivation follows the search,
# and the rest is only execution.
_NOT_SETTINGS = {
    *("method", "data", "data_dir", "image_size", "derivation", "tuning_epochs"),
    *("seeds", "out", "form", "precision", "max_parallel", "checkpoint_seconds"),
}
