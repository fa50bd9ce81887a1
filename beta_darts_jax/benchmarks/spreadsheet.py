"""Reads test accuracies from a CSV, as a program or a spreadsheet saves it."""

import csv
import itertools
import re
from pathlib import Path

from beta_darts_jax.benchmarks.table import TEST_COLUMNS, Accuracies
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.nasbench201 import Cell

MAX_BYTES = 2**26
_CELL_COLUMNS = ("arch", "genotype", "arch_str")
_HEADER_LINES = 20  # A title or notes may stand above the header.
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")


def read_csv(path: Path) -> dict[Cell, Accuracies]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(
            f"{path} is over {MAX_BYTES >> 20} MiB, too large for a table of accuracies."
        )
    lines = path.read_text("utf-8-sig", errors="replace").split("\n")
    try:
        start, delimiter, header = _find_header(path, lines)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        table = [(start + reader.line_num, fields) for fields in reader]
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV file ({error}).") from error

    rows: dict[Cell, Accuracies] = {}
    for line, fields in table:
        if not "".join(fields).strip() or _names(fields) == header:
            continue
        try:
            cell, accuracies = _parse_row(header, fields)
            if rows.setdefault(cell, accuracies) != accuracies:
                raise UserError("An earlier line gives this cell other accuracies.")
        except UserError as error:
            raise UserError(f"{path}, line {line}: {error}") from error
    return rows


def _names(fields: list[str]) -> list[str]:
    """`CIFAR-10 Test` and the like, as `cifar10_test`."""
    known = {name.replace("_", ""): name for name in (*_CELL_COLUMNS, *TEST_COLUMNS)}
    known["imagenet16120test"] = "imagenet16_test"
    return [known.get(re.sub(r"[\W_]", "", field.lower()), field) for field in fields]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter and the columns' names."""
    for (number, line), delimiter in itertools.product(enumerate(lines[:_HEADER_LINES], 1), ",;\t"):
        header = _names(next(csv.reader([line], delimiter=delimiter), []))
        if set(header) & set(_CELL_COLUMNS) and set(header) & set(TEST_COLUMNS):
            if repeated := [name for name in TEST_COLUMNS if header.count(name) > 1]:
                raise UserError(f"{path} has the column {repeated[0]} twice; remove one.")
            return number, delimiter, header
    raise UserError(
        f"{path} has no header with arch and one of {', '.join(TEST_COLUMNS)}. "
        "Give such a CSV, saved as UTF-8, or an official .pth or NATS file."
    )


def _parse_row(header: list[str], fields: list[str]) -> tuple[Cell, Accuracies]:
    row = dict(zip(header, fields, strict=False))
    cell_column = next(name for name in _CELL_COLUMNS if name in header)
    needed = [name for name in (cell_column, *TEST_COLUMNS) if name in header]
    named = max(position for position, name in enumerate(header, 1) if name.strip())
    if len(fields) < named or "".join(fields[len(header) :]).strip():
        raise UserError(f"It has {len(fields)} fields, but the header has {len(header)}.")
    return Cell.parse(row[cell_column]), {name: _accuracy(name, row[name]) for name in needed[1:]}


def _accuracy(column: str, text: str) -> float | None:
    # No accuracy reaches 1,000, so a comma can only be the decimal mark.
    number = text.strip().lstrip("'").removesuffix("%").strip().replace(",", ".").lower()
    if number in _MISSING:
        return None
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", number) or float(number) > 100:
        raise UserError(f"{column} is {text!r:.40}, not an accuracy from 0 to 100.")
    return float(number)
