"""Reads the rows of a CSV or .csv.gz, as a program or a spreadsheet saves it."""

import csv
import dataclasses
import gzip
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.damage import explained
from beta_darts_jax.progress import progress_bar

_HEADER_LINES = 20  # A title or notes may stand above the header.
_LONGEST_LINE = 2**16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    """The columns of one kind of CSV. Case and punctuation in their names do not matter."""

    needed: Sequence[Sequence[str]]
    """A header has at least one name of each."""
    parse: Callable[[dict[str, str]], tuple[Any, Any]]
    """From a row's known columns to a key and a value."""
    optional: Sequence[str] = ()
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    check_titles: Callable[[list[str], list[str]], None] = lambda *_: None
    """Sees the titles as they were typed, and what `find` made of them."""

    def find(self, fields: Sequence[str]) -> list[str] | None:
        """Each field's column, or "" for an unknown one. None if they are not its header."""
        names = {name: name for name in itertools.chain(*self.needed, self.optional)}
        known = {_letters(typed): name for typed, name in {**names, **self.aliases}.items()}
        header = [known.get(_letters(field), "") for field in fields]
        return header if all(set(each) & set(header) for each in self.needed) else None


def read_csv(path: Path, layouts: Sequence[Layout]) -> tuple[Layout, dict[Any, Any]] | None:
    """The layout that the header fits, and the parsed rows. None if it fits none."""
    lines = _lines(path)
    try:
        for number, line in enumerate(itertools.islice(lines, _HEADER_LINES), 1):
            for delimiter, layout in itertools.product(",;\t", layouts):
                if layout.find(titles := next(csv.reader([line], delimiter=delimiter), [])):
                    rows = _rows(path, lines, delimiter, number)
                    return layout, _parse(path, layout, titles, rows)
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV file ({error}).") from error
    return None


def _lines(path: Path) -> Iterator[str]:
    with path.open("rb") as raw:
        opener: Any = gzip.open if raw.read(2) == b"\x1f\x8b" else open
    with (
        opener(path, "rt", encoding="utf-8-sig", errors="replace") as file,
        explained(f"{path} is cut or damaged"),
    ):
        yield from iter(lambda: file.readline(_LONGEST_LINE), "")


def _rows(
    path: Path, lines: Iterator[str], delimiter: str, above: int
) -> Iterator[tuple[int, list[str]]]:
    """With their line numbers. Unless it is strict, an open quote swallows the rest of the file."""
    reader, last = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), above
    try:
        for fields in reader:
            yield (last := above + reader.line_num), fields
    except csv.Error as error:
        raise UserError(f"{path}, line {last + 1}: {error}; check its quotes.") from error


def _parse(
    path: Path, layout: Layout, titles: list[str], rows: Iterator[tuple[int, list[str]]]
) -> dict[Any, Any]:
    header, parsed = layout.find(titles) or [], dict[Any, Any]()
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path} has the column {repeated[0]} twice; remove one.")
    layout.check_titles(titles, header)
    titled = max(position for position, title in enumerate(titles, 1) if title.strip())
    plain_titles = _letters("".join(titles))
    for line, fields in progress_bar("Reading", iterable=rows, unit="row", delay=2):
        if _letters("".join(fields)) in ("", plain_titles):
            continue
        try:
            if len(fields) < titled or "".join(fields[len(header) :]).strip():
                raise UserError(f"It has {len(fields)} fields, but the header has {len(header)}.")
            key, value = layout.parse(dict(zip(header, fields, strict=False)))
            if parsed.setdefault(key, value) != value:
                raise UserError("An earlier line gives this cell other figures.")
        except UserError as error:
            raise UserError(f"{path}, line {line}: {error}") from error
    return parsed


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())
