"""Reads TFRecord files without TensorFlow."""

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

from beta_darts_jax.errors import UserError


def records(path: Path) -> Iterator[bytes]:
    """The payload of each frame: an 8-byte length, its CRC, the payload, its CRC."""
    with path.open("rb") as file:

        def checked(size: int) -> bytes:
            content = file.read(size)
            crc = google_crc32c.value(content)
            masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
            if file.read(4) != struct.pack("<I", masked):
                raise UserError(
                    f"{path} is cut or damaged near byte {file.tell():,}; get a complete copy."
                )
            return content

        while file.peek(1):
            yield checked(int.from_bytes(checked(8), "little"))
