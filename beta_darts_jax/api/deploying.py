"""`export` and `predict`."""

import importlib.util
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

from beta_darts_jax.config.checks import OneOf
from beta_darts_jax.config.functions import Function
from beta_darts_jax.config.outputs import ModelFormat
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.reports.exports import ExportResult
from beta_darts_jax.reports.predictions import PredictionResult
from beta_darts_jax.runs.models import find_run, model_of


def export(
    run: Path | str,
    out: Path | str,
    format: ModelFormat | None = None,
    *,
    seed: int | None = None,
    operations: Sequence[Function] = (),
    overwrite: bool = False,
) -> ExportResult:
    """Writes a trained network to one file, once that has given the network's logits.

    Args:
        run, seed, operations: As for `load_model`.
        format: Unset: stablehlo if `out` ends in that, or else onnx.
        overwrite: Replace a file that holds anything but this very export.

    Raises:
        UserError: If the file cannot be made, or fails its check. Nothing is then written.
    """
    out = _destination(out, "--out")
    format = _format_for(out, format)
    model = model_of(folder := find_run(run, seed), operations)

    from beta_darts_jax.training.exporting import serialized, verified

    content = serialized(model, format)
    if out.exists() and not overwrite and not _holds(out, content):
        raise UserError(f"{out} holds something else; choose another --out, or add --overwrite.")
    agreement = verified(content, model, format)
    _write(out, content)
    facts = folder.path, model.image_shape, model.class_names
    return ExportResult(out, format, len(content), *facts, *agreement)


def predict(
    run: Path | str,
    images: Iterable[Path | str] | Path | str,
    *,
    seed: int | None = None,
    operations: Sequence[Function] = (),
    csv: Path | str | None = None,
    overwrite: bool = False,
) -> PredictionResult:
    """Labels image files, and the images at any depth in folders.

    Args:
        run, seed, operations: As for `load_model`.
        csv: Also write every probability to this file.
        overwrite: Replace that file if it exists.
    """
    table = None if csv is None else _destination(csv, "--csv")
    if table and table.exists() and not overwrite:
        raise UserError(f"{table} exists; choose another --csv, or add --overwrite.")
    model = model_of(folder := find_run(run, seed), operations)
    result = PredictionResult(folder.path, model.class_names, *model.predict(images))
    if table:
        _write(table, result.csv())
    return result


def _destination(out: Path | str, option: str) -> Path:
    path = Path(out).expanduser()
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a file; give a file's name as {option}.")
    if not (parent := next(each for each in path.parents if each.exists())).is_dir():
        raise UserError(f"{parent} is a file, so {path} cannot be made; choose another {option}.")
    return path


def _write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)


def _holds(path: Path, content: bytes) -> bool:
    return path.stat().st_size == len(content) and path.read_bytes() == content


def _format_for(out: Path, asked: str | None) -> Any:
    formats, suffix = get_args(ModelFormat), out.suffix.lower()[1:]
    named = suffix if suffix in formats else None
    format = OneOf(formats).check("format", asked or named or "onnx")
    if named not in (None, format):
        raise UserError(f"format is {format}, but {out.name} ends in .{named}; make them agree.")
    if format == "onnx" and not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise UserError(
            "Exporting to ONNX needs `pip install onnx onnxruntime`, or the [onnx] extra."
        )
    return format
