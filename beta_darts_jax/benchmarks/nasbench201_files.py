"""Reads test accuracies from a CSV, or NAS-Bench-201's and NATS-Bench's files without PyTorch."""

import bz2
import contextlib
import io
import re
import statistics
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tqdm.utils import CallbackIOWrapper

from beta_darts_jax.benchmarks.benchmark import Accuracies
from beta_darts_jax.benchmarks.nasbench201 import TEST_COLUMNS
from beta_darts_jax.benchmarks.spreadsheet import accuracy
from beta_darts_jax.formats import archives, large_pickles, pickles
from beta_darts_jax.formats.spreadsheet import Layout
from beta_darts_jax.genotypes.nasbench201 import Cell
from beta_darts_jax.progress import progress_bar

SUFFIXES = (".pth", ".pbz2", ".pickle", ".tar", ".zip")
_CELL_COLUMNS = ("arch", "genotype", "arch_str")
_RESULTS = {
    "cifar10_test": ("cifar10", "ori-test@199"),
    "cifar100_test": ("cifar100", "x-test@199"),
    "imagenet16_test": ("ImageNet16-120", "x-test@199"),
}
_RECORD_FILE = re.compile(r"\d{6}\.pickle(\.pbz2)?")
_PIECE_BYTES = 2**18
_LARGEST_RECORD = 2**24
"""In bytes, once inflated. An official one has under 2**20."""
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C


def read_official(path: Path) -> dict[Cell, Accuracies]:
    """The 200-epoch accuracies, each the mean over the seeds present."""
    is_folder = path.is_dir() or path.suffix.lower() in (".tar", ".zip")
    with pickles.reading(path):
        rows = {}
        for records in (_read_folder if is_folder else _read_single_file)(path):
            record = records.get("full") or records.get("200")
            if record:
                _summarise(record)
                if not all(0 <= each <= 100 for each in record["accuracies"].values() if each):
                    raise ValueError("an accuracy is not from 0 to 100")
                rows[Cell.parse(record["arch_str"])] = record["accuracies"]
        return rows


def _parse_row(row: dict[str, str]) -> tuple[Cell, Accuracies]:
    cell = Cell.parse(next(row[name] for name in _CELL_COLUMNS if name in row))
    return cell, {name: accuracy(name, row[name]) for name in TEST_COLUMNS if name in row}


CSV = Layout(
    needed=(_CELL_COLUMNS, TEST_COLUMNS),
    parse=_parse_row,
    aliases={"imagenet16_120_test": "imagenet16_test"},
)


def _summarise(record: dict[Any, Any]) -> None:
    """Replaces a record's trials, about 1 MB in memory, with the three means. Skips other dicts."""
    if "all_results" in record:
        trials = record.pop("all_results")
        record.pop("dataset_seed", None)
        record["accuracies"] = {}
        for column, (data_set, key) in _RESULTS.items():
            scores = [
                trial["eval_acc1es"] for (name, _), trial in trials.items() if name == data_set
            ]
            values = [score[key] for score in scores if key in score]
            record["accuracies"][column] = statistics.fmean(values) if values else None
        for trial in trials.values():
            trial.clear()  # The memo may still hold it.


def _read_folder(path: Path) -> Iterator[dict[str, Any]]:
    files = archives.members(path, _RECORD_FILE.fullmatch)
    for name, content in progress_bar("Reading", iterable=files, unit="cell", delay=2):
        if is_packed := name.endswith(".pbz2"):
            with pickles.reading(path / name), bz2.open(io.BytesIO(content)) as file:
                content = file.read(_LARGEST_RECORD)
        yield pickles.loads(content, path / name, is_packed)


def _read_single_file(path: Path) -> list[dict[str, Any]]:
    """Takes two passes, so that only the summaries are ever in memory."""
    with _open(path, "Scanning") as file:
        references = large_pickles.back_references(iter(lambda: file.read(_PIECE_BYTES), b""))
    with _open(path, "Reading") as file:

        def load() -> Any:
            return large_pickles.PruningUnpickler(file, references, _summarise).load()

        content = load()
        if content == _TORCH_MAGIC:  # Then come a version and system information.
            content = [load() for _ in range(3)][-1]
    return list(content["arch2infos"].values()) if "arch2infos" in content else [content]


@contextlib.contextmanager
def _open(path: Path, description: str) -> Iterator[IO[bytes]]:
    """The pickle stream inside a file, with a progress bar."""
    bar = progress_bar(description, total=path.stat().st_size, unit="B", unit_scale=True, delay=2)
    with bar, path.open("rb") as file:
        magic = file.peek(4)
        stream: Any = CallbackIOWrapper(bar.update, file)
        if magic.startswith(b"BZh"):
            stream = bz2.BZ2File(stream)
        elif magic.startswith(b"PK"):  # Saved again by PyTorch 1.6 or later.
            archive = zipfile.ZipFile(stream)
            stream = archive.open(next(n for n in archive.namelist() if n.endswith("/data.pkl")))
        yield io.BufferedReader(_Raw(stream), _PIECE_BYTES)


class _Raw(io.RawIOBase):
    """Lets a buffer serve the unpickler's many tiny reads from a stream's `read`."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._stream.read(min(len(buffer), _PIECE_BYTES))
        buffer[: len(content)] = content
        return len(content)
