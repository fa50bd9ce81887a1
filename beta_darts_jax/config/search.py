"""The settings of a search."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_args

from beta_darts_jax.config import methods, resolving
from beta_darts_jax.config.checks import (
    NotNegative,
    OneOf,
    Positive,
    Range,
    Share,
    as_tuple,
    registered,
)
from beta_darts_jax.config.functions import Function, check_function
from beta_darts_jax.config.labels import describe
from beta_darts_jax.config.presets import PRESETS, PresetName
from beta_darts_jax.config.shared import EXECUTION, SAMPLE, RunConfig
from beta_darts_jax.config.spaces import DEFAULT_SPACE_NAME, SPACES, space_named
from beta_darts_jax.errors import UserError

Stop = Literal[1, 2, 3, "never"]
Diagnostic = Literal["accuracy", "hessian"]
Derivation = Literal["argmax", "perturbation"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchConfig(RunConfig):
    """The settings of a search, which default to the paper's."""

    space: str = dataclasses.field(
        default=DEFAULT_SPACE_NAME,
        metadata={"help": f"{', '.join(SPACES)}, or one from --extension FILE.py."},
    )
    method: str | None = dataclasses.field(
        default=None,
        metadata={
            "help": f"{', '.join(methods.METHODS)}, or one from --extension FILE.py. Unset: "
            "beta-darts++; beta-sdarts-rs for 1Shot1, beta-darts for mobilenet."
        },
    )
    preset: PresetName | None = None
    """fast: a short search of a narrow network on small images, for nasbench201. Options that you
    give win over it. Unset: the paper's settings."""
    data: str = SAMPLE
    """cifar10-sample (bundled), cifar10, cifar100, imagenet16-120, imagenet, tfds:NAME, or your own
    folder of class folders, .npz file or CSV manifest."""
    data_fraction: Annotated[float, Range(float, 0, 1, above_low=True)] | None = None
    """The share of the training set that w and α use together. Unset: all there is, or 0.125 for
    mobilenet on ImageNet."""
    weight_share: Annotated[float, Range(float, 0, 1, above_low=True, below_high=True)] | None = (
        None
    )
    """The share of those images that trains w; the rest train α. Unset: 0.5; 0.8 for mobilenet,
    0.4 for CNAS."""
    image_size: Annotated[int, Range(int, 8, 1024)] | None = None
    """Resize images to this side. Unset: their typical one, up to 224; on ImageNet 32, or 224 for
    mobilenet."""
    channels: Annotated[int, Range(int, 1, 256)] | None = None
    """The width of the first stage. Unset: 16."""
    layers: Annotated[int, Range(int, 1, 20)] | None = None
    """Unset: 5 in each stage for nasbench201, 3 for 1Shot1, 4 for mobilenet; 8 in all for darts."""
    epochs: Annotated[int, Range(int, 1, 10_000)] | None = None
    """The length of the search and of its schedules. Unset: 100; 50 for darts, 30 for mobilenet,
    and for CNAS 60 times the number of operations."""
    candidates: tuple[str, ...] = ()
    """The space's operations to choose among. Unset: all of them."""
    batch_size: Annotated[int, Range(int, 2, 65_536)] | None = None
    """Images in each w batch and each α batch. Unset: 64; 96 for 1Shot1 and CNAS, 1280 for
    mobilenet on ImageNet."""
    lambda_max: NotNegative | None = None
    """The regulariser's greatest strength. Unset, if there is one: 50 (5 with SNAS); 7 for 1Shot1,
    20 for mobilenet, and for darts 0.5 (5 with more than ten classes)."""
    flood_level: NotNegative | None = None
    """The level that the training loss is held at. Unset: the paper's if the method floods."""
    stop: Stop = "never"
    """Stop when one edge (1), half of the edges (2) or all edges (3) are determined."""
    weight_lr: Positive | None = None
    """The learning rate of w at the start of its cosine schedule. Unset: 0.025, or 0.1 for CNAS."""
    weight_lr_min: NotNegative | None = None
    """That at the end. Unset: 0.001; 0 for mobilenet, and for CNAS the same as at the start."""
    momentum: Share = 0.9
    """SGD momentum."""
    nesterov: bool | None = None
    """Use Nesterov's momentum. Unset: for mobilenet and CNAS."""
    weight_decay: NotNegative | None = None
    """L2 on w. Unset: 3e-4; 4e-5 for mobilenet, 81e-4 for RDARTS-L2."""
    label_smoothing: Share | None = None
    """In the loss of w. Unset: 0, or 0.1 for mobilenet unless you give weight_loss."""
    clip_norm: NotNegative | None = None
    """The largest norm of the gradient of w. Unset: 5, or 0 (no limit) for CNAS, and for
    mobilenet on ImageNet."""
    clip_mixture: bool | None = None
    """Count the mixing weights' gradient in that norm. Unset: only for nasbench201."""
    alpha_lr: Positive | None = None
    """Adam's learning rate for α, or for CNAS's controller. Unset: 3e-4, or 1e-3 for mobilenet."""
    alpha_momentum: Share | None = None
    """Adam's β₁. Unset: 0.5; 0 for mobilenet, 0.9 for CNAS."""
    alpha_decay: NotNegative | None = None
    """L2 on α, or on the controller. Unset: 1e-3; 0 for mobilenet, 5e-4 for CNAS."""
    alpha_every: Annotated[int, Range(int, 1, 1_000)] | None = None
    """The steps from one update of α to the next. Unset: 1."""
    decouple_alpha_decay: bool = False
    """Apply alpha_decay after Adam, as weight decay, in place of L2."""
    shuffle_labels: bool = False
    """A control: search with the labels dealt out to the images at random."""

    regularizer: Function | None = None
    """On α: beta-decay, beta-global, beta-zero or FILE.py:NAME. Naming one turns it on."""
    regularized: methods.Regularized | None = None
    """Whether it sees all rows of α, or not those that choose a node's inputs. Unset: all."""
    lambda_schedule: methods.LambdaSchedule | None = None
    """How λ moves between lambda_min and lambda_max. Unset: rising."""
    lambda_min: NotNegative | None = None
    """The start of a rising λ, or the end of a falling one. Unset: 0."""
    weight_loss: Function | None = None
    """Your own loss for w, as FILE.py:NAME. Unset: the cross-entropy."""
    relaxation: Function | None = None
    """From α to the edges' weights: softmax, gumbel (SNAS), hard-gumbel (GDAS) or FILE.py:NAME.
    Unset: the method's."""
    temperature_start: Positive | None = None
    """Of any relaxation but softmax. Unset: 10."""
    temperature_end: Positive | None = None
    """Unset: 1, or 0.1 for hard-gumbel."""
    perturbation: Function | None = None
    """Of β in the w step (SDARTS): none, random, adversarial or FILE.py:NAME. Unset: the
    method's."""
    epsilon_start: Annotated[float, Range(float, 0, 1)] | None = None
    """The perturbation's radius. Unset: 0.03."""
    epsilon_end: Annotated[float, Range(float, 0, 1)] | None = None
    """Unset: 0.3."""
    hypergradient: Function | None = None
    """For α's gradient: first-order, second-order or FILE.py:NAME. Unset: the method's."""
    channel_groups: Annotated[int, Range(int, 1, 16)] | None = None
    """Only one of this many groups of channels meets the operations. Unset: 1, 4 for PC-DARTS."""
    auxiliary_skip: NotNegative | None = None
    """The first weight of an extra skip on each edge; it falls to 0. Unset: 0, 1 for DARTS-."""
    first_update: methods.Level | None = None
    """Which of the two a step updates first. Unset: alpha, or weights for GDAS."""
    frozen_share: Share | None = None
    """The share of the epochs, at the start, that train w alone. Unset: 0; 0.3 for PC-DARTS, and
    a third of each stage for CNAS."""

    entropy_weight: NotNegative | None = None
    """Of the entropy bonus of CNAS's controller. Unset: 0.005."""
    baseline_decay: Share | None = None
    """Of the moving average of its rewards. Unset: 0.99."""
    samples: Annotated[int, Range(int, 1, 10_000)] | None = None
    """How many of its samples are scored at the end of a stage. Unset: 30."""

    diagnostics: tuple[Diagnostic, ...] = ()
    """Costly measurements to add to the history."""
    diagnose_every: Annotated[int, Range(int, 1, 10_000)] = 1
    """The epochs between those measurements."""
    derivation: Derivation = "argmax"
    """How the finished supernet becomes a cell: the largest α, or DARTS+PT."""
    tuning_epochs: Annotated[int, Range(int, 1, 1_000)] = 5
    """The epochs that DARTS+PT trains between two of its decisions."""

    def __post_init__(self) -> None:
        self._check()
        known = OneOf(get_args(Diagnostic))
        asked = {known.check("a diagnostic", each) for each in as_tuple(self.diagnostics)}
        self._set("diagnostics", tuple(sorted(asked)))
        for slot, built_in in methods.SLOTS.items():
            if (function := getattr(self, slot)) is not None:
                check_function(slot, function, built_in)
        if self.method is not None:
            registered("method", self.method, methods.METHODS)
        self._check_space()

    def _check_space(self) -> None:
        space = space_named(self.space)
        if self.layers is not None and self.layers < space.fewest_layers:
            raise UserError(
                f"layers is {self.layers}, and {self.space} needs {space.fewest_layers} to have "
                "each kind of layer."
            )
        if self.preset and self.space != (tuned_in := PRESETS[self.preset].space):
            raise UserError(
                f"The preset {self.preset} is tuned for {tuned_in} alone; in {self.space}, drop it "
                "and lower data_fraction, channels or epochs yourself."
            )
        if self.image_size:
            space.check_side(self.image_size)
        known = OneOf(space.operations)
        asked = {known.check("a candidate", each) for each in as_tuple(self.candidates)}
        if asked and len(asked) + len(self.operations) < 2:
            raise UserError(f"candidates is only {min(asked)}, which leaves nothing to choose.")
        ordered = tuple(each for each in space.operations if each in asked)
        self._set("candidates", () if ordered == space.operations else ordered)

    @property
    def method_name(self) -> str:
        return self.method or SPACES[self.space].compared[-1]

    @property
    def curriculum(self) -> str | None:
        """For CNAS and its comparisons, what each stage adds."""
        return methods.METHODS[self.method_name].get("curriculum")

    @property
    def side(self) -> int | None:
        """What the images are resized to. A training does not inherit a preset's."""
        return self.image_size or (PRESETS[self.preset].side if self.preset else None)

    @property
    def own_functions(self) -> dict[str, Function]:
        """The user's, by their slots."""
        given = {slot: getattr(self, slot) for slot in methods.SLOTS}
        return {s: each for s, each in given.items() if each not in (None, *methods.SLOTS[s])}

    def frozen_epochs(self, epochs: int) -> int:
        """How many of a resolved search's epochs, or of a stage's, train w alone. Never all."""
        return min(math.floor((self.frozen_share or 0) * epochs + 1e-9), epochs - 1)

    def label(self, also: Iterable[str] = ()) -> str:
        """The method's name, each setting that makes it another method, and those in `also`."""
        named = SearchConfig(method=self.method, space=self.space, preset=self.preset)
        plain = resolving.with_defaults(vars(named)) | {"preset": None}
        changed = [
            name
            for name in _METHOD_SETTINGS
            if getattr(self, name) not in (getattr(SearchConfig, name), plain[name])
        ]
        return describe(self.method_name, {name: getattr(self, name) for name in (*changed, *also)})

    def resolved(
        self,
        available_fraction: float,
        chance_loss: float,
        classes: int = 10,
        side: int = 32,
        images: int = 50_000,
    ) -> SearchConfig:
        """This config with the method's and the data's defaults filled in.

        Args:
            available_fraction: How much of the training set is at hand.
            chance_loss: The entropy of the training labels.
            images: How many are at hand.
        """
        full = resolving.resolve_method(vars(self), classes)
        fraction = full["data_fraction"] or available_fraction
        if fraction > available_fraction:
            raise UserError(
                f"data_fraction is {fraction}, but {self.data} holds only {available_fraction} "
                "of its data set; lower it, or use --data cifar10."
            )
        if self.preset:
            preset = PRESETS[self.preset]
            usual = preset.data_fraction(images, classes, available_fraction)
            fraction = self.data_fraction or usual
            weight_images = images * fraction / available_fraction * full["weight_share"]
            full["epochs"] = self.epochs or preset.epochs_for(weight_images, full["batch_size"])
        flood_level = full["flood_level"]
        if flood_level is None:
            is_shallower = full["layers"] < SPACES[self.space].defaults["layers"]
            is_as_wide = full["channels"] >= resolving.PAPER_CHANNELS
            only_shallower = is_shallower and is_as_wide and fraction == 1
            flood_level = resolving.default_flood_level(full["method"], only_shallower, chance_loss)
        if flood_level >= chance_loss:
            raise UserError(
                f"flood_level is {flood_level}, but guessing already has a loss of "
                f"{chance_loss:.2f} on this data, so the network would not learn; lower it."
            )
        resolved: methods.Settings = {"data_fraction": fraction, "flood_level": flood_level}
        resolved["stem_stride"] = SPACES[self.space].stem_stride(side, self.stem_stride)
        if not self.diagnostics:
            resolved["diagnose_every"] = SearchConfig.diagnose_every
        return SearchConfig(**full | resolved)

    def settings(self) -> dict[str, Any]:
        """What, with the data and the seed, decides a resolved config's search, as JSON values.

        A part of the step that is switched off is left out, so new parts rename no run.
        """
        stages = {"curriculum": self.curriculum} if self.curriculum else {}
        return self._settings(_NOT_SETTINGS, OFF) | stages


_METHOD_SETTINGS = (
    "preset",
    *methods.DARTS,
    *("weight_decay", "entropy_weight", "baseline_decay", "samples"),
    *("lambda_max", "flood_level", "decouple_alpha_decay", "weight_loss", "operations"),
    *("candidates", "mixed_precision"),
    *("temperature_start", "temperature_end", "epsilon_start", "epsilon_end"),
    *("shuffle_labels", "derivation"),
)
OFF = (
    methods.DARTS
    | methods.OPTIONAL
    | {
        name: getattr(SearchConfig, name)
        for name in (
            "decouple_alpha_decay",
            "shuffle_labels",
            "operations",
            "candidates",
            "mixed_precision",
            "diagnostics",
            "diagnose_every",
        )
    }
)
# Methods and presets resolve to other fields, the data has its fingerprint, a derivation follows
# the search, and the rest is only execution.
_NOT_SETTINGS = {
    *("method", "preset", "data", "image_size", "derivation", "tuning_epochs"),
    *EXECUTION,
}
