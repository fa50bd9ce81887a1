"""Reads TFRecord files without TensorFlow.

A frame is an 8-byte length, its CRC, the payload, and its CRC.
"""

import array
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import google_crc32c

from beta_darts_jax.errors import UserError

FRAME_BYTES = 16
"""Besides the payload."""


class Records:
    """A file's payloads by index. It holds no open file, so threads can share it."""

    def __init__(self, path: Path) -> None:
        self._path, self._offsets = path, array.array("q")
        offset, end = 0, path.stat().st_size
        with path.open("rb", buffering=0) as file:
            while offset < end:
                self._offsets.append(file.seek(offset))
                offset += FRAME_BYTES + _length(file)
        if offset > end:
            raise _damaged(path, end)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(self._offsets[index])
            return _checked(file, _length(file))


def stream(path: Path) -> Iterator[bytes]:
    """A file's payloads in turn."""
    left = end = path.stat().st_size
    with path.open("rb", buffering=2**20) as file:
        while left:
            if (left := left - FRAME_BYTES - (length := _length(file))) < 0:
                raise _damaged(path, end)
            yield _checked(file, length)


def recognizes(path: Path) -> bool:
    """Whether the file starts like a frame."""
    with path.open("rb") as file:
        return masked_crc(file.read(8)) == file.read(4)


def _length(file: BinaryIO) -> int:
    return int.from_bytes(_checked(file, 8), "little")


def _checked(file: BinaryIO, size: int) -> bytes:
    if masked_crc(content := file.read(size)) != file.read(4):
        raise _damaged(file.name, file.tell())
    return content


def masked_crc(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def _damaged(path: Path | str, offset: int) -> UserError:
    return UserError(f"{path} is cut or damaged near byte {offset:,}; get a complete copy.")
