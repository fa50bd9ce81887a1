"""The files of a folder: their format's version, and errors that name a damaged one."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.damage import explained

FORMAT = 1


def to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False, default=str) + "\n"


def exists(path: Path) -> bool:
    """`Path.exists` would take a run that may not be read for one that has not begun."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def damage_reported(path: Path) -> contextlib.AbstractContextManager[None]:
    return explained(f"{path} is missing or damaged", "restore it, or use another folder")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[str]:
    """The file's text. An error while the block parses it is reported as damage."""
    with damage_reported(path):
        yield path.read_text("utf-8-sig")


def read_json[Form](path: Path, form: type[Form]) -> Form:
    """Keys that `form` lacks are ignored, so a later version may add some."""
    with reading(path) as text:
        return msgspec.json.decode(text, type=form)


@contextlib.contextmanager
def reading_versioned(path: Path) -> Iterator[dict[str, Any]]:
    with reading(path) as text:
        record = json.loads(text)  # Unlike msgspec, it takes paths that are not Unicode.
        if record["format"] != FORMAT:
            raise UserError(
                f"{path} has format {record['format']!r:.20}, and this version reads {FORMAT}; "
                "upgrade beta-darts-jax."
            )
        yield record
