"""A comparison's methods and axes, as they are typed."""

import contextlib
from typing import Any

from beta_darts_jax.config.checks import rules_of
from beta_darts_jax.config.methods import SLOTS, Settings
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.errors import UserError


def parse_method(text: str) -> Settings:
    name, *settings = (part.strip() for part in text.split(","))
    pairs = [
        _split(setting, "--methods darts,lambda_max=5 snas") for setting in settings if setting
    ]
    return {"method": name} | {key: _value(key, value) for key, value in pairs}


def parse_axis(text: str) -> tuple[str, tuple[Any, ...]]:
    name, values = _split(text, "--vary lambda_max=0,5,50")
    return name, tuple(_value(name, v.strip()) for v in values.split(",") if v.strip())


def _split(text: str, example: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"{text!r:.60} is not NAME=VALUE; write it as in {example}")
    return name.strip().lower().replace("-", "_"), value.strip()


def _value(name: str, text: str) -> Any:
    """The one that `describe` shows as `text`. `none` leaves a setting unset."""
    if isinstance(default := getattr(SearchConfig, name, None), tuple):
        return tuple(filter(None, text.split("+")))
    if text.lower() == "none" and default is None:
        return "none" if "none" in SLOTS.get(name, ()) else None
    if name in rules_of(SearchConfig):
        for convert in (int, float, {"true": True, "false": False}.__getitem__):
            with contextlib.suppress(ValueError, KeyError):
                return convert(text.lower())
    return text
