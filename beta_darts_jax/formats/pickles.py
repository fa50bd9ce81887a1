"""Unpickles plain containers and numeric NumPy data, and refuses everything else."""

import codecs
import collections
import contextlib
import io
import pickle
import re
from typing import IO, Any, ClassVar

import numpy as np

from beta_darts_jax.formats.damage import explained


def loads(content: bytes, name: object, was_checksummed: bool = False) -> Any:
    """The object in a pickle. Python 2 strings are read as Latin-1."""
    file = io.BytesIO(content)
    with reading(name):
        if was_checksummed:
            return _FastUnpickler(file, encoding="latin1").load()
        return DataUnpickler(file).load()


def reading(name: object) -> contextlib.AbstractContextManager[None]:
    return explained(f"{name} is truncated or is the wrong file")


class _NumberType:
    """Stands for a dtype. A real one's state could claim that the bytes are pointers."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biuf]\d", code):
            raise pickle.UnpicklingError(f"arrays of type {code} are not allowed")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        version, shape, kind, is_fortran, content = state
        super().__setstate__((version, shape, kind.dtype, is_fortran, content))


def _from_buffer(buffer: Any, kind: _NumberType, shape: Any, order: Any) -> np.ndarray:
    return np.frombuffer(buffer, kind.dtype).reshape(shape, order=order)


def _scalar(kind: _NumberType, content: bytes | str) -> Any:
    raw = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(raw, kind.dtype).item()


_ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "builtins.set": set,
    "__builtin__.set": set,
    "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
    "numpy.dtype": _NumberType,
    "numpy.ndarray": None,  # Only ever the first argument of `_reconstruct`.
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
}


class _AllowList:
    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if full_name not in _ALLOWED:
            raise pickle.UnpicklingError(f"{full_name} is not allowed in a data file")
        return _ALLOWED[full_name]


class _FastUnpickler(_AllowList, pickle.Unpickler):
    """Seven times as fast, but one damaged index makes it fill gigabytes with its memo."""


class DataUnpickler(_AllowList, pickle._Unpickler):
    """It fills no memory that the file's bytes do not account for."""

    dispatch: ClassVar[Any] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    read: Any

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")

    def _load_bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch[ord(pickle.BYTEARRAY8)] = _load_bytearray
