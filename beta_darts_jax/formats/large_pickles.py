"""Unpickles a file whose objects would not fit in memory together."""

import math
import pickle
import pickletools
from collections.abc import Callable, Iterator
from typing import IO, Any, ClassVar

import numpy as np

from beta_darts_jax.formats.pickles import DataUnpickler


def back_references(chunks: Iterator[bytes]) -> np.ndarray:
    """The sorted memo indices that a pickle, given in pieces, refers back to; and a few more.

    Looks for the bytes of the opcode wherever they occur, which is far faster than parsing.
    """
    found, stored, tail = bytearray(), 0, b""
    opcodes = [ord(opcode.code) for opcode in pickletools.opcodes]
    for chunk in chunks:
        stored += sum(map(chunk.count, (pickle.BINPUT, pickle.LONG_BINPUT, pickle.MEMOIZE)))
        data = np.frombuffer(tail + chunk, np.uint8)
        starts = np.flatnonzero(data[:-5] == ord(pickle.LONG_BINGET))
        starts = starts[np.isin(data[starts + 5], opcodes)]
        indices = data[starts[:, None] + np.arange(1, 5)].view("<u4")
        found += indices[indices <= stored].tobytes()
        tail = data[-5:].tobytes()
    references = np.frombuffer(found, "<u4")
    references.sort()
    return references


class _SparseMemo:
    """Holds an object only until the last reference to it. Pickles number objects in order."""

    def __init__(self, references: np.ndarray) -> None:
        self._objects: dict[int, tuple[Any, float]] = {}
        self._references = map(int, references)
        self._next, self._count = next(self._references, math.inf), 0

    def __setitem__(self, index: int, value: Any) -> None:
        self._count += 1
        uses = math.inf if index < 256 else 0  # The first objects have a shorter opcode.
        while self._next <= index:
            uses += self._next == index
            self._next = next(self._references, math.inf)
        if uses:
            self._objects[index] = value, uses

    def __getitem__(self, index: int) -> Any:
        value, uses = self._objects.pop(index)
        if uses > 1:
            self._objects[index] = value, uses - 1
        return value

    def __len__(self) -> int:
        return self._count


class PruningUnpickler(DataUnpickler):
    """Reads a pickle that would not fit in memory, shrinking its dictionaries as they are built.

    Args:
        file: The stream.
        references: The result of `back_references` for it.
        prune: Called on a dictionary after each batch of entries; changes it in place.
    """

    dispatch: ClassVar[Any] = dict(DataUnpickler.dispatch)

    def __init__(
        self, file: IO[bytes], references: np.ndarray, prune: Callable[[Any], None]
    ) -> None:
        super().__init__(file)
        self.memo, self._prune = _SparseMemo(references), prune

    def _load_setitems(self) -> None:
        super().load_setitems()  # type: ignore[misc]
        self._prune(self.stack[-1])

    dispatch[ord(pickle.SETITEMS)] = _load_setitems
