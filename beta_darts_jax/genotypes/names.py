"""Names as people type them."""

import difflib
import re
from collections.abc import Collection


def find_name(typed: str, names: Collection[str]) -> str | None:
    """The one of `names` that differs at most in letter case, white space and punctuation."""
    if typed in names:
        return typed
    matches = {name for name in names if _letters(name) == _letters(typed)}
    return matches.pop() if len(matches) == 1 else None


def suggestion(typed: str, names: Collection[str]) -> str:
    """A question to put before another sentence, or nothing if no name is close."""
    by_letters = {_letters(name): name for name in names}
    close = difflib.get_close_matches(_letters(typed[:40]), by_letters, n=1)
    return f"Did you mean {by_letters[close[0]]}? " if close else ""


def unknown_operation(place: str, operation: str, operations: Collection[str]) -> str:
    return (
        f"{place} has the unknown operation {operation!r:.40}. "
        f"{suggestion(operation, operations)}The operations are {', '.join(operations)}."
    )


def _letters(name: str) -> str:
    return re.sub(r"[^\w+]|_", "", name.replace("×", "x")).casefold()
