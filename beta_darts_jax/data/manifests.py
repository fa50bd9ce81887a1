"""A CSV with a row for each image: its path, its label, and perhaps its group and split."""

import functools
import itertools
import os
import re
from pathlib import Path

from beta_darts_jax.data.listing import TRAIN, Listing, Stock, check_count, named_split
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.spreadsheet import Layout, read_csv
from beta_darts_jax.progress import note

_COLUMNS = {
    "path": ("path", "file_path", "image_path", "img_path", "file", "file_name", "image", "img"),
    "label": ("label", "labels", "class", "class_name", "category", "target", "diagnosis"),
    "group": ("group", "group_id", "patient", "patient_id", "subject", "subject_id"),
    "split": ("split", "subset", "set", "partition"),
}
"""The titles of each column. Of several for a path or a label, the first counts."""
_NO_VALUE = ("", "na", "n/a", "nan", "null", "#n/a")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


def list_manifest(manifest: Path) -> Listing:
    """Paths are absolute, or start from the manifest's folder."""
    numbers, folder = itertools.count(1), str(manifest.parent)

    def parse(row: dict[str, str]) -> tuple[int, tuple[str, str, str | None, int]]:
        check_count("It", number := next(numbers))
        path, label, group, split = (_field(row, titles) for titles in _COLUMNS.values())
        if not path or not label:
            raise UserError(f"It has no {'label' if path else 'path'}; fill it in or remove it.")
        path = os.path.join(folder, path.replace("\\", "/"))  # noqa: PTH118  Far faster.
        return number, (path, label, group, TRAIN if split is None else named_split(split))

    paths_and_labels = _COLUMNS["path"], _COLUMNS["label"]
    optional = *_COLUMNS["group"], *_COLUMNS["split"]
    check = functools.partial(_check_titles, manifest)
    layout = Layout(needed=paths_and_labels, optional=optional, parse=parse, check_titles=check)
    found = read_csv(manifest, [layout])
    if not found:
        raise UserError(
            f"{manifest} has no header with the columns path and label; add one (group and split "
            "are optional), and save it as CSV UTF-8."
        )
    check_count(str(manifest), len(found[1]))
    paths, labels, groups, splits = zip(*found[1].values(), strict=True)
    first_labels: dict[str, str] = {}
    for path, label in zip(paths, labels, strict=True):
        if (first := first_labels.setdefault(path, label)) != label:
            raise UserError(
                f"{manifest} labels {path} both {first!r} and {label!r}; give each image one label."
            )
    named_groups = None if None in groups else groups
    return Listing.of(str(manifest), Stock.of_files(paths), labels, splits, named_groups)


def _check_titles(manifest: Path, titles: list[str], header: list[str]) -> None:
    """A wrong guess at the groups or splits would let images cross to the test set."""
    ignored = [title for title, name in zip(titles, header, strict=True) if title and not name]
    lacking = []
    for column in ("group", "split"):
        found = [t for t, name in zip(titles, header, strict=True) if name in _COLUMNS[column]]
        if len(found) > 1:
            raise UserError(
                f"In {manifest}, {found[0]!r} and {found[1]!r} may each be the {column}; rename "
                "the one that is not."
            )
        lacking += [column] * (not found)
    if ignored and lacking:
        note(
            f"{manifest} has no {' or '.join(lacking)} column. If one of {ignored!r:.200} is "
            "that, rename it."
        )


def _field(row: dict[str, str], titles: tuple[str, ...]) -> str | None:
    """None if there is no such column."""
    for title in filter(row.__contains__, titles):
        text = row[title].strip()
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise UserError(f"{text!r:.60} is not UTF-8; save the file as CSV UTF-8.")
        if _SPREADSHEET_ERROR.fullmatch(text):
            raise UserError(f"{title} is {text}, a spreadsheet's error; mend its formula.")
        whole = _WHOLE_NUMBER.fullmatch(text)
        return "" if text.lower() in _NO_VALUE else whole[1] if whole else text
    return None
