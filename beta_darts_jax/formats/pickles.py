"""Unpickles plain containers and numeric NumPy data, and refuses everything else."""

import codecs
import collections
import contextlib
import io
import math
import pickle
import pickletools
import re
from collections.abc import Callable, Iterator
from typing import IO, Any, ClassVar

import numpy as np

from beta_darts_jax.errors import UserError


def loads(content: bytes, name: object) -> Any:
    """The object in a pickle. Python 2 strings are read as Latin-1."""
    with reading(name):
        return _Unpickler(io.BytesIO(content), encoding="latin1").load()


@contextlib.contextmanager
def reading(name: object) -> Iterator[None]:
    """Names the file when unpickling fails, which on bad bytes it does with any exception."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{name} is truncated or is the wrong file ({error!r:.120}); get a complete copy."
        ) from error


def _numeric_dtype(code: str, *_: object) -> np.dtype:
    if not re.fullmatch(r"[biuf]\d", code):
        raise pickle.UnpicklingError(f"arrays of type {code} are not allowed")
    return np.dtype(code, False, True)


def _from_buffer(buffer: Any, dtype: np.dtype, shape: Any, order: Any) -> np.ndarray:
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)


def _scalar(dtype: np.dtype, content: bytes | str) -> Any:
    raw = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(raw, dtype).item()


_ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "builtins.set": set,
    "__builtin__.set": set,
    "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
    "numpy.dtype": _numeric_dtype,
    "numpy.ndarray": None,  # Only ever the first argument of `_reconstruct`.
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
}


class _AllowList:
    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if full_name not in _ALLOWED:
            raise pickle.UnpicklingError(f"{full_name} is not allowed in a data file")
        return _ALLOWED[full_name]


class _Unpickler(_AllowList, pickle.Unpickler):
    pass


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


class PruningUnpickler(_AllowList, pickle._Unpickler):
    """Reads a pickle that would not fit in memory, shrinking its dictionaries as they are built.

    Args:
        file: The stream.
        references: The result of `back_references` for it.
        prune: Called on a dictionary after each batch of entries; changes it in place.
    """

    dispatch: ClassVar[Any] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(
        self, file: IO[bytes], references: np.ndarray, prune: Callable[[Any], None]
    ) -> None:
        super().__init__(file, encoding="latin1")
        self.memo, self._prune = _SparseMemo(references), prune

    def _load_setitems(self) -> None:
        super().load_setitems()  # type: ignore[misc]
        self._prune(self.stack[-1])

    dispatch[ord(pickle.SETITEMS)] = _load_setitems
