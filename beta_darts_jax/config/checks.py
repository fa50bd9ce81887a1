"""Checks of single settings. Each returns the value as a plain Python one, or raises."""

import dataclasses
import difflib
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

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

    def check(self, name: str, value: Any) -> Any:
        if value in self.options:
            return self.options[self.options.index(value)]
        listed = ", ".join(map(repr, self.options))
        raise UserError(f"{name} is {value!r}; {hint(value, self.options)}choose one of {listed}.")


FLAG = OneOf((True, False))
POSITIVE, NOT_NEGATIVE = Range(float, 0, above_low=True), Range(float, 0)
SHARE = Range(float, 0, 1, below_high=True)


def hint(value: object, options: Iterable[object]) -> str:
    """The start of a sentence that suggests the closest option, if one is close."""
    close = difflib.get_close_matches(f"{value!s:.60}".lower(), list(map(str, options)), 1, 0.75)
    return f"did you mean {close[0]}? Otherwise " if close else ""


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Lets one value stand for a list of one."""
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
