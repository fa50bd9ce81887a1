"""A benchmark's figures, as a program or a spreadsheet saves them."""

import re

from beta_darts_jax.errors import UserError

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")


def bare(text: str) -> str:
    """Without what keeps a spreadsheet from taking it for a number. Empty if it is missing."""
    text = text.strip().lstrip("'=").strip('"')
    return "" if text.lower() in _MISSING else text


def accuracy(column: str, text: str) -> float | None:
    # No accuracy reaches 1,000, so a comma can only be the decimal mark.
    if not (number := bare(text).removesuffix("%").strip().replace(",", ".").lower()):
        return None
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", number) or float(number) > 100:
        raise UserError(f"{column} is {text!r:.40}, not an accuracy from 0 to 100.")
    return float(number)
