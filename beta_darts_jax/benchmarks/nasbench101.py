"""NAS-Bench-101's 108-epoch results, as far as they have been imported."""

import bisect
import dataclasses
import functools
import itertools
import statistics
import struct
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from beta_darts_jax.benchmarks.benchmark import (
    COLUMNS,
    Accuracies,
    Benchmark,
    Entry,
    Reference,
    reading_table,
)
from beta_darts_jax.config.home import home
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.genotypes.nasbench101 import HASH, LABELS, SPACE_NUMBERS, Cell
from beta_darts_jax.genotypes.spaces import Architecture

CELL_COUNTS = {0: 423_624, 1: 2_685, 2: 7_773, 3: 55_854}
"""Up to isomorphism: the whole benchmark's, and those of each space of NAS-Bench-1Shot1."""
_MAGIC = b"beta-darts NAS-Bench-101 table 1\n"
_ROW = struct.Struct("=16sQ8pQQddd")
"""After the digest each field takes 8 bytes, so that a column is a strided view."""
_IMPORT = "`beta-darts import-benchmark nasbench_only108.tfrecord`"


class Row(NamedTuple):
    """One graph. The file is `_MAGIC`, a CRC-32, and the packed rows in ascending order."""

    digest: bytes
    adjacency: int
    """The matrix, row by row, as a binary number."""
    labels: bytes
    spaces: int
    """Bit n is set if space n of NAS-Bench-1Shot1 holds it, and bit 0 always."""
    parameters: int
    """0 if unknown, like `training_s`."""
    cifar10_valid: float
    cifar10_test: float
    training_s: float

    @property
    def cell(self) -> Cell:
        return cell_of(self.adjacency, [list(LABELS)[label] for label in self.labels])


@dataclasses.dataclass(eq=False)
class NasBench101Table(Benchmark):
    packed: bytes = dataclasses.field(repr=False)
    number: int
    """Of the space, or 0 for the whole benchmark."""

    name = "NAS-Bench-101"
    epochs = 108
    measured = followed = COLUMNS[:2]
    plots = "error"
    reference = Reference("resnet", "ResNet", Cell(((0,), (1,), (0, 2)), ("conv3x3-bn-relu",) * 2))

    def __post_init__(self) -> None:
        self.cell_count = CELL_COUNTS[self.number]
        self.scope = f"NAS-Bench-1Shot1's space {self.number}" if self.number else self.name

    @classmethod
    def load(cls, space: str = Cell.space) -> Self:
        return cls(_read(), SPACE_NUMBERS.get(space, 0))

    @classmethod
    def cell_named(cls, text: str) -> Cell | None:
        if not (typed := HASH.fullmatch(text)):
            return None
        if not (row := cls.load()._row(digest := typed[1].lower())):
            raise UserError(
                f"The hash {digest} is not in the table. Give the cell itself, or add every "
                f"cell with {_IMPORT}."
            )
        return row.cell

    def accuracies(self, cell: Architecture) -> Accuracies:
        row = isinstance(cell, Cell) and self._row(cell.hash)
        return dict.fromkeys(COLUMNS) | {name: getattr(row, name) for name in self.measured if row}

    def describe(self, entry: Entry) -> str:
        facts = [
            entry.parameters and f"{entry.parameters:,} parameters",
            entry.training_s and f"{entry.training_s:,.0f} s of training",
        ]
        known = " and ".join(fact for fact in facts if fact)
        return f"Hash {entry.hash}" + f": {known}" * bool(known)

    @property
    def hint(self) -> str | None:
        if not self.packed:
            return f"No table of {self.name} has been imported; {_IMPORT} adds its accuracies."
        if (held := sum(self._is_member)) == self.cell_count:
            return None
        return (
            f"The table holds {held:,} of the {self.cell_count:,} cells of {self.scope}, so there "
            f"are no ranks.\n{_IMPORT} adds the rest."
        )

    def _facts(self, cell: Architecture) -> dict[str, Any]:
        if not isinstance(cell, Cell) or not set(cell.operations) <= set(LABELS):
            return {}
        row = self._row(cell.hash)
        measured = {
            name: getattr(row, name) or None for name in ("parameters", "training_s") if row
        }
        return {"hash": cell.hash, **measured}

    def _all(self, column: str) -> Sequence[float]:
        if sum(self._is_member) != self.cell_count:
            return []
        values = list(itertools.compress(self._column(column), self._is_member))
        return [] if column == "parameters" and 0 in values else values

    @functools.cached_property
    def _is_member(self) -> list[int]:
        """For each row, whether the space has its cell."""
        return [spaces >> self.number & 1 for spaces in self._column("spaces")]

    def _column(self, name: str) -> Sequence[Any]:
        kind: Any = "d" if Row.__annotations__[name] is float else "Q"
        return memoryview(self.packed).cast(kind)[Row._fields.index(name) + 1 :: _ROW.size // 8]

    def _row(self, digest: str) -> Row | None:
        """Only a row whose own graph has this hash counts."""
        key, starts = bytes.fromhex(digest), range(0, len(self.packed), _ROW.size)
        place = bisect.bisect_left(starts, key, key=lambda at: self.packed[at : at + len(key)])
        if not self.packed.startswith(key, start := place * _ROW.size):
            return None
        row = Row(*_ROW.unpack_from(self.packed, start))
        return row if row.cell.hash == digest else None


def cell_of(adjacency: int, operations: Sequence[str]) -> Cell:
    nodes = len(operations) + 2
    digits = list(map(int, f"{adjacency:0{nodes**2}b}"))
    matrix = [digits[start : start + nodes] for start in range(0, len(digits), nodes)]
    return Cell.from_matrix(matrix, operations)


def add(source: Path, rows: Collection[Row]) -> int:
    """Saves the rows that were read from `source` beside the earlier ones, and counts them."""
    if not rows:
        raise UserError(f"{source} holds no graph with three 108-epoch results of NAS-Bench-101.")
    if len(rows) >= 10 and statistics.median(row.cifar10_valid for row in rows) < 50:
        raise UserError(f"Most figures in {source} are below 50%; give accuracies, not errors.")
    packed = _read()
    starts = range(0, len(packed), _ROW.size)
    merged = {packed[at : at + 16]: packed[at : at + _ROW.size] for at in starts}
    for row in rows:
        if not (row.parameters and row.training_s) and row.digest in merged:
            old = Row(*_ROW.unpack(merged[row.digest]))
            row = row._replace(
                parameters=row.parameters or old.parameters,
                training_s=row.training_s or old.training_s,
            )
        merged[row.digest] = _ROW.pack(*row)
    imported_path().parent.mkdir(parents=True, exist_ok=True)
    packed = b"".join(sorted(merged.values()))
    write_atomically(imported_path(), _header(packed) + packed)
    return len(rows)


def imported_path() -> Path:
    return home() / "benchmarks" / "nasbench101.v1.bin"


def _read() -> bytes:
    if not (path := imported_path()).exists():
        return b""
    with path.open("rb") as file, reading_table(path):
        head, packed = file.read(len(_header(b""))), file.read()
        if head != _header(packed):
            raise ValueError("its checksum is wrong")
    return packed


def _header(packed: bytes) -> bytes:
    return _MAGIC + struct.pack("=I", zlib.crc32(packed))
