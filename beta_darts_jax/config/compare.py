"""The settings of a comparison, and the grid of searches that they stand for."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from beta_darts_jax.config.checks import OneOf, as_tuple, hint
from beta_darts_jax.config.grid_text import parse_axis, parse_method
from beta_darts_jax.config.labels import describe
from beta_darts_jax.config.methods import Settings
from beta_darts_jax.config.resolving import unmet_needs
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.shared import EXECUTION
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.errors import UserError

Metric = Literal["cifar10_valid", "cifar100_valid", "imagenet16_valid"]
if TYPE_CHECKING:
    Methods = Sequence[str | Mapping[str, Any]]
    Axes = Mapping[str, Iterable[Any]] | Sequence[str]
else:
    Methods = Axes = tuple[str, ...]  # What the command line's parser should see.

MAX_SEARCHES = 500
_SHARED = ("space", *(name for name in EXECUTION if name != "data_dir"))
_FIELDS = tuple(field.name for field in dataclasses.fields(SearchConfig))


@dataclasses.dataclass(frozen=True)
class Variant:
    """One method at one setting. `baseline` and `control` are the labels of other variants."""

    label: str
    config: SearchConfig
    baseline: str | None = None
    control: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompareConfig(SearchConfig):
    """The settings of a comparison. Those of a search apply to every method."""

    method: str | None = dataclasses.field(default=None, init=False)
    methods: Methods | None = None
    """Each is a name, or has settings of its own: darts,regularizer=my.py:f,label=mine. Unset: the
    paper's for the space, such as darts, beta-darts and beta-darts++."""
    vary: Axes = ()
    """Settings to try in every combination, each as lambda_max=0,5,50"""
    baseline: str | None = None
    """The method that the others are paired with. Unset: the space's default, or else the first."""
    control: bool | None = None
    """Also run the baseline on shuffled labels. Unset: if the space has a benchmark."""
    metric: Metric = "cifar10_valid"
    """The benchmark's column that differences are taken in."""
    seeds: tuple[int, ...] = (0, 1, 2)
    """One run of each method and setting for each."""

    def __post_init__(self) -> None:
        super().__post_init__()
        OneOf(SPACES[self.space].metrics).check("metric", self.metric)
        self.variants()

    def variants(self) -> list[Variant]:
        """Every method at every setting, and the controls."""
        methods, axes = self._methods(), self._axes()
        controlled = SPACES[self.space].has_benchmark if self.control is None else self.control
        count = (len(methods) + controlled) * math.prod(map(len, axes.values()))
        if count > MAX_SEARCHES:
            raise UserError(f"The grid has {count:,} searches; the limit is {MAX_SEARCHES}.")
        points = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
        baseline = methods[self._baseline_index(methods)]

        found: dict[str, Variant] = {}
        first = self._variant(baseline, points[0])
        for point in points:
            reference, control = self._variant(baseline, point), None
            if controlled and not reference.config.shuffle_labels:
                shuffled = dataclasses.replace(reference.config, shuffle_labels=True)
                control = Variant(f"{reference.label}, shuffled labels", shuffled)
            for method in methods:
                own = self._variant(method, point)
                against = first if own == reference else reference
                paired_with = None if own == against else against.label
                _add(
                    found,
                    Variant(own.label, own.config, paired_with, control.label if control else None),
                )
            if control:
                _add(found, control)
        self._refuse_unused(axes, [variant.config for variant in found.values()])
        return list(found.values())

    def _methods(self) -> list[Settings]:
        named = SPACES[self.space].compared if self.methods is None else self.methods
        given = [named] if isinstance(named, str | Mapping) else named
        methods = [parse_method(each) if isinstance(each, str) else dict(each) for each in given]
        if not methods:
            raise UserError("methods is empty; name at least one.")
        for name in {name for method in methods for name in method} - {"method", "label"}:
            _check_name(name)
        return [{"method": self.method_name} | method for method in methods]

    def _axes(self) -> dict[str, tuple[Any, ...]]:
        if isinstance(self.vary, Mapping):
            pairs = [(name, as_tuple(values)) for name, values in self.vary.items()]
        else:
            pairs = list(map(parse_axis, as_tuple(self.vary)))
        for name, values in pairs:
            _check_name(name)
            if not values or sum(name == other for other, _ in pairs) > 1:
                raise UserError(f"vary must name {name} once, with at least one value.")
        return dict(pairs)

    def _baseline_index(self, methods: list[Settings]) -> int:
        names = [_name(method) for method in methods]
        if self.baseline is None:
            return names.index(self.method_name) if self.method_name in names else 0
        wanted = _name(parse_method(self.baseline))
        return names.index(OneOf(names).check("baseline", wanted))

    def _variant(self, method: Settings, point: Settings) -> Variant:
        """A method's own settings win; shared ones that it has no use for are dropped."""
        own = {name: value for name, value in method.items() if name != "label"}
        shared = {name: getattr(self, name) for name in _FIELDS}
        config = dataclasses.replace(SearchConfig(**shared | point | own), out=None)
        unused = (name for name in unmet_needs(vars(config)) if name not in own)
        idle: Settings = {name: getattr(SearchConfig, name) for name in unused}
        config = dataclasses.replace(config, **idle)
        varied = [name for name in point if name not in idle and name not in own]
        if "label" in method:
            if not str(method["label"]).isprintable() or not 0 < len(str(method["label"])) <= 80:
                raise UserError(f"label is {method['label']!r:.90}; give 1 to 80 plain characters.")
            values = {name: getattr(config, name) for name in varied}
            return Variant(describe(str(method["label"]), values), config)
        return Variant(config.label([*(name for name in own if name != "method"), *varied]), config)

    def _refuse_unused(self, axes: Settings, configs: list[SearchConfig]) -> None:
        defaults = vars(SearchConfig())
        given = {name: (getattr(self, name),) for name in _FIELDS if name != "out"} | axes
        for name, values in given.items():
            is_given = any(value != defaults[name] for value in values)
            if is_given and all(getattr(config, name) == defaults[name] for config in configs):
                raise UserError(f"{name} has no effect on any of the methods; drop it.")


def _add(found: dict[str, Variant], variant: Variant) -> None:
    if found.setdefault(variant.label, variant).config != variant.config:
        raise UserError(f"Two different methods are called {variant.label!r}; give each a label.")


def _name(method: Settings) -> str:
    changes = {name: value for name, value in method.items() if name != "method"}
    return str(method.get("label") or describe(method["method"], changes))


def _check_name(name: str) -> None:
    if name in (*_SHARED, "method"):
        raise UserError(f"{name} cannot be varied or set for one method; give it as an option.")
    if name not in _FIELDS:
        raise UserError(
            f"There is no setting {name!r:.60}; {hint(name, _FIELDS)}see search --help."
        )
