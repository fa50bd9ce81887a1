"""Reads TFRecord files without TensorFlow."""

import array
import struct
from pathlib import Path
from typing import BinaryIO

import google_crc32c

from beta_darts_jax.errors import UserError


class Records:
    """The payloads of a file's frames: an 8-byte length, its CRC, the payload, its CRC.

    It holds only their offsets and no open file, so threads can share it.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._offsets = path, array.array("q")
        offset, end = 0, path.stat().st_size
        with path.open("rb", buffering=0) as file:
            while offset < end:
                self._offsets.append(offset)
                offset += 16 + self._length(file, offset)
        if offset > end:
            raise self._damaged(end)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> bytes:
        with self._path.open("rb") as file:
            return self._checked(file, self._length(file, self._offsets[index]))

    def _length(self, file: BinaryIO, offset: int) -> int:
        file.seek(offset)
        return int.from_bytes(self._checked(file, 8), "little")

    def _checked(self, file: BinaryIO, size: int) -> bytes:
        content = file.read(size)
        crc = google_crc32c.value(content)
        masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
        if file.read(4) != struct.pack("<I", masked):
            raise self._damaged(file.tell())
        return content

    def _damaged(self, offset: int) -> UserError:
        return UserError(
            f"{self._path} is cut or damaged near byte {offset:,}; get a complete copy."
        )
