"""Checks of single settings. Each returns the value as a plain Python one, or raises.

A config's field has its rule in its type: `bool`, a `Literal`, or one in `Annotated`.
"""

import dataclasses
import difflib
import functools
import numbers
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from beta_darts_jax.errors import UserError


@dataclasses.dataclass(frozen=True)
class Range:
    kind: type
    low: float
    high: float = 1e30
    above_low: bool = False
    below_high: bool = False

    def check(self, name: str, value: Any) -> Any:
        is_number = isinstance(value, numbers.Integral if self.kind is int else numbers.Real)
        excluded = [self.low] * self.above_low + [self.high] * self.below_high
        if is_number and self.low <= value <= self.high and value not in excluded:
            return self.kind(value)
        raise UserError(
            f"{name} is {value!r}; it must be a {'whole ' * (self.kind is int)}number "
            f"{'above' if self.above_low else 'of at least'} {self.low} and "
            f"{'below' if self.below_high else 'at most'} {self.high}."
        )


@dataclasses.dataclass(frozen=True)
class OneOf:
    options: Sequence[Any]
    otherwise: str = ""
    """Another remedy, to end the message with."""

    def check(self, name: str, value: Any) -> Any:
        if value in self.options:
            return self.options[self.options.index(value)]
        listed = ", ".join(filter(None, [*map(repr, self.options), self.otherwise]))
        raise UserError(f"{name} is {value!r}; {hint(value, self.options)}choose one of {listed}.")


FLAG = OneOf((True, False))
Positive = Annotated[float, Range(float, 0, above_low=True)]
NotNegative = Annotated[float, Range(float, 0)]
Share = Annotated[float, Range(float, 0, 1, below_high=True)]
Count = Annotated[int, Range(int, 1, 65_536)]
SEED = Range(int, 0, 2**32 - 1)


def check_fields(config: Any) -> None:
    """Applies each field's rule. None is allowed where it is the default."""
    for name, rule in rules_of(kind := config.__class__).items():
        if (value := getattr(config, name)) is not None or getattr(kind, name) is not None:
            object.__setattr__(config, name, rule.check(name, value))


@functools.cache
def rules_of(kind: Any) -> dict[str, OneOf | Range]:
    return {each.name: rule for each in dataclasses.fields(kind) if (rule := _rule(each.type))}


def _rule(kind: Any) -> OneOf | Range | None:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Annotated, Union):
        return next((each for each in parts if isinstance(each, OneOf | Range)), _rule(parts[0]))
    return OneOf(parts) if origin is Literal else FLAG if kind is bool else None


def registered(kind: str, name: Any, names: Iterable[str]) -> str:
    """The name of a space or a method, which a user's file may add to."""
    return OneOf(tuple(names), "or load yours with --extension FILE.py").check(kind, name)


def hint(value: object, options: Iterable[object]) -> str:
    """The start of a sentence that suggests the closest option, if one is close."""
    close = difflib.get_close_matches(f"{value!s:.60}".lower(), list(map(str, options)), 1, 0.75)
    return f"did you mean {close[0]}? Otherwise " if close else ""


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Lets one value stand for a list of one."""
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
