"""What results call a method with settings of its own."""

from typing import Any

from beta_darts_jax.config.functions import name_of


def describe(method: str, changes: dict[str, Any]) -> str:
    """As in "darts, lambda_max=5"."""
    return ", ".join([method, *(f"{name}={_show(value)}" for name, value in changes.items())])


def _show(value: Any) -> str:
    if isinstance(value, tuple | list):
        return "+".join(map(_show, value))
    if callable(value) or ".py:" in str(value):
        return name_of(value)
    return "none" if value is None else str(value).removesuffix(".0")
