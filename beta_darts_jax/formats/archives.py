"""Reads the files of a folder, tar or zip archive alike, without unpacking anything to disk."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.damage import explained

MAX_MEMBER_BYTES = 2**29


def members(source: Path, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
    """The base name and content of each file in `source` whose base name is `wanted`."""

    def accept(path: str, size: int) -> bool:
        if not wanted(PurePosixPath(path).name):
            return False
        if size > MAX_MEMBER_BYTES:
            raise UserError(
                f"{path} in {source} has {size:,} bytes, far more than the official file."
            )
        return True

    with explained(f"Cannot read {source}"):
        if source.is_dir():
            for path in sorted(source.iterdir()):
                if path.is_file() and accept(path.name, path.stat().st_size):
                    yield path.name, path.read_bytes()
        elif source.suffix.lower() == ".zip":
            with zipfile.ZipFile(source) as archive:
                for entry in archive.infolist():
                    if accept(entry.filename, entry.file_size):
                        yield PurePosixPath(entry.filename).name, archive.read(entry)
        else:
            with tarfile.open(source) as tar:
                for member in tar:
                    file = tar.extractfile(member) if member.isfile() else None
                    if file and accept(member.name, member.size):
                        yield PurePosixPath(member.name).name, file.read()
                while tar.fileobj.read(2**20):  # gzip compares its checksum only at the end.
                    pass
