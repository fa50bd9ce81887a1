"""Reads NAS-Bench-101's results from its TFRecord files without TensorFlow, or from a CSV."""

import binascii
import functools
import itertools
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from beta_darts_jax.benchmarks.nasbench101 import NasBench101Table, Row, cell_of
from beta_darts_jax.benchmarks.spreadsheet import accuracy, bare
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats import tfrecord
from beta_darts_jax.formats.spreadsheet import Layout
from beta_darts_jax.genotypes.nasbench101 import HASH, LABELS, MAX_NODES
from beta_darts_jax.progress import note, progress_bar

REPEATS = 3
_REPEAT_COLUMNS = {split: [f"{split}_{n}" for n in range(REPEATS)] for split in ("valid", "test")}
_EXACT_DIGITS = 15  # Of a number in a spreadsheet.
_OFFICIAL = "give nasbench_only108.tfrecord or nasbench_full.tfrecord"


def read_tfrecord(path: Path) -> dict[bytes, Row | None]:
    """The mean of each graph's final evaluations; None for a graph that lacks a repeat."""
    rows: dict[bytes, Row | None] = {}
    repeats: dict[bytes, list[Row]] = {}
    bar = progress_bar("Reading", total=path.stat().st_size, unit="B", unit_scale=True, delay=2)
    with bar:
        for number, payload in enumerate(tfrecord.stream(path), 1):
            bar.update(len(payload) + tfrecord.FRAME_BYTES)
            try:
                if not (row := _parse_record(payload)):
                    continue
                if rows.setdefault(row.digest):
                    raise UserError(f"Its graph has more than {REPEATS} results")
            except (ValueError, TypeError, RecursionError, message.DecodeError) as error:
                cause = str(error) if isinstance(error, UserError) else "It has another form"
                raise UserError(
                    f"Record {number:,} of {path} is not NAS-Bench-101's. {cause.rstrip('.')}; "
                    f"{_OFFICIAL}."
                ) from error
            repeats.setdefault(row.digest, []).append(row)
            if len(repeats[row.digest]) == REPEATS:
                rows[row.digest] = _mean(repeats.pop(row.digest))
    return rows


def complete(path: Path, rows: dict[bytes, Row | None]) -> list[Row]:
    whole = [row for row in rows.values() if row]
    if whole and (short := len(rows) - len(whole)):
        note(f"Leaving out {short:,} graph(s) of {path} that lack one of the {REPEATS} repeats.")
    return whole


def _parse_record(payload: bytes) -> Row | None:
    digest, epochs, adjacency, operations, encoded = json.loads(payload.decode())
    if epochs != NasBench101Table.epochs:
        return None
    metrics = _metrics_class().FromString(raw := binascii.a2b_base64(encoded))
    metrics.DiscardUnknownFields()
    if metrics.ByteSize() < len(raw):
        raise UserError("It has further fields, as a benchmark that trained the cells again does")
    _, _, final = metrics.evaluations
    if not (0 < final.valid <= 1 and 0 < final.test <= 1 and 0 <= final.seconds < 1e9):
        raise UserError("Its accuracies or its time are out of range")
    if not HASH.fullmatch(digest) or metrics.parameters < 0:
        raise UserError("Its hash or its number of parameters is malformed")
    figures = metrics.parameters, 100 * final.valid, 100 * final.test, final.seconds
    return Row(bytes.fromhex(digest), *_graph(adjacency, operations), *figures)


def _mean(repeats: Sequence[Row]) -> Row:
    """Exact sums give equal results an equal rank, whatever the order of their repeats."""
    *_, valid, test, seconds = zip(*repeats, strict=True)
    means = (math.fsum(values) / REPEATS for values in (valid, test, seconds))
    return Row._make([*repeats[0][:-3], *means])


@functools.cache
def _metrics_class() -> Any:
    """The protobuf of one training."""
    field, file = descriptor_pb2.FieldDescriptorProto, descriptor_pb2.FileDescriptorProto(name="m")
    evaluation, metrics = (file.message_type.add(name=name) for name in ("Evaluation", "Metrics"))
    for number, name in enumerate(("epoch", "seconds", "train", "valid", "test"), 1):
        evaluation.field.add(name=name, number=number, type=field.TYPE_DOUBLE)
    evaluation.field.add(name="checkpoint", number=6, type=field.TYPE_BYTES)
    repeated = {"type_name": "Evaluation", "label": field.LABEL_REPEATED}
    metrics.field.add(name="evaluations", number=1, type=field.TYPE_MESSAGE, **repeated)
    metrics.field.add(name="parameters", number=2, type=field.TYPE_INT32)
    metrics.field.add(name="total_seconds", number=3, type=field.TYPE_DOUBLE)
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["Metrics"]


def _graph(adjacency: str, operations: str) -> tuple[int, bytes, int]:
    """A row's `adjacency`, `labels` and `spaces`."""
    labels = _labels(operations)
    matrix, spaces = _wiring(adjacency, len(labels) + 2)
    return matrix, labels, spaces


@functools.lru_cache(maxsize=2**12)
def _labels(operations: str) -> bytes:
    match re.findall(r"[\w-]+", operations.lower()):
        case ["input", *names, "output"] if set(names) <= set(LABELS):
            if len(names) + 2 <= MAX_NODES:
                return bytes(map(LABELS.__getitem__, names))
    raise UserError(
        f"ops is {operations!r:.120}, not input, up to {MAX_NODES - 2} of {', '.join(LABELS)}, "
        "and output."
    )


@functools.lru_cache(maxsize=2**16)
def _wiring(adjacency: str, nodes: int) -> tuple[int, int]:
    if len(adjacency) != nodes**2 or set(adjacency) - {"0", "1"}:
        raise UserError(f"adjacency is {adjacency!r:.60}, not {nodes**2} digits that are 0 or 1.")
    cell = cell_of(matrix := int(adjacency, 2), list(LABELS)[:1] * (nodes - 2))
    return matrix, sum(1 << number for number in (0, *cell.spaces))


def _parse_row(row: dict[str, str]) -> tuple[bytes, Row | None]:
    graph, digest = _checked_graph(bare(row["adjacency"]), row["ops"], bare(row.get("hash", "")))
    valid, test = (
        [_percent(name, row[name]) for name in each] for each in _REPEAT_COLUMNS.values()
    )
    parameters, seconds = _count(bare(row.get("params", ""))), _seconds(row.get("train_time_s", ""))
    repeats = [
        Row(digest, *graph, parameters, one, other, seconds)
        for one, other in zip(valid, test, strict=True)
        if one is not None and other is not None
    ]
    return digest, _mean(repeats) if len(repeats) == REPEATS else None


def _checked_graph(
    adjacency: str, operations: str, typed_hash: str
) -> tuple[tuple[int, bytes, int], bytes]:
    """Lost leading zeros are put back only where no other digit can have been lost unnoticed."""
    length, claimed = (len(_labels(operations)) + 2) ** 2, HASH.fullmatch(typed_hash)
    can_pad = adjacency.isdecimal() and (claimed or len(adjacency) <= _EXACT_DIGITS)
    try:
        graph = _graph(adjacency.zfill(length) if can_pad else adjacency, operations)
        digest = cell_of(graph[0], [list(LABELS)[label] for label in graph[1]]).hash
        if claimed and claimed[1].lower() != digest:
            raise UserError(f"hash is {claimed[1]}, but adjacency and ops give {digest}.")
    except UserError as error:
        if len(adjacency) == length:
            raise
        raise UserError(
            f"adjacency is {adjacency!r:.60}, not {length} digits. A spreadsheet rounds such "
            "numbers; import the original file, or have it open this column as text."
        ) from error
    return graph, bytes.fromhex(digest)


def _percent(column: str, text: str) -> float | None:
    """Guessing gives 10%, so a figure up to 1 is a fraction."""
    value = accuracy(column, text)
    return 100 * value if value is not None and value <= 1 and "%" not in text else value


def _count(text: str) -> int:
    if not (found := re.fullmatch(r"(\d{0,9}|\d{1,3}(?:[,.'’\s]\d{3}){1,2})(?:[.,]0{1,2})?", text)):
        raise UserError(f"params is {text!r:.40}, not a whole number with all its digits.")
    return int(re.sub(r"\D", "", found[1]) or 0)


def _seconds(text: str) -> float:
    """No training took under 100 seconds, so `1,252` has a thousands mark."""
    grouped = r"(\d{1,2}[,.'’\s]\d{3}|\d{0,9})(?:[.,](\d+))?"
    if not (found := re.fullmatch(grouped, bare(text))):
        raise UserError(f"train_time_s is {text!r:.40}, not a plain number of seconds.")
    return float("0" + re.sub(r"\D", "", found[1]) + f".{found[2] or 0}")


CSV = Layout(
    needed=[[name] for name in ("adjacency", "ops", *itertools.chain(*_REPEAT_COLUMNS.values()))],
    parse=_parse_row,
    optional=("hash", "params", "train_time_s"),
)
