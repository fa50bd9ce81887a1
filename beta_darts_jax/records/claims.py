"""Which process works on which seeds of a folder.

A claim is a JSON file, and counts while its process holds the lock beside it. So it ends with the
process, however that dies, and takes one open file for any number of seeds.
"""

import contextlib
import dataclasses
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.records.files import read_json, to_json

_PATIENCE_SECONDS = 300


@dataclasses.dataclass(frozen=True)
class Claim:
    digest: str
    """Of the runs' identity, which their folders may not record yet."""
    seeds: list[int]

    @contextlib.contextmanager
    def staked(self, folder: Path) -> Iterator[None]:
        """Enter it with the folder `locked`."""
        path = folder / f".claim-{uuid.uuid4().hex}.lock"
        with (lock := filelock.FileLock(path)):
            write_atomically(path.with_suffix(".json"), to_json(vars(self)))
            try:
                yield
            finally:
                with contextlib.suppress(OSError), locked(folder):
                    lock.release()
                    _remove(path)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps others from the folder's claims and listing, for a moment."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        hold = filelock.FileLock(folder / ".lock").acquire(_PATIENCE_SECONDS)
    except filelock.Timeout as error:
        raise UserError(
            f"Another process keeps {folder} locked; end it or choose another --out."
        ) from error
    with hold:
        yield


def live_claims(folder: Path) -> list[Claim]:
    """Those of a `locked` folder. What dead processes left is cleared away."""
    claims = []
    for path in folder.glob(".claim-*.lock"):
        try:
            with filelock.FileLock(path).acquire(blocking=False):
                pass
        except filelock.Timeout:
            claims.append(read_json(path.with_suffix(".json"), Claim))
        else:
            _remove(path)
    return claims


def _remove(lock: Path) -> None:
    lock.with_suffix(".json").unlink(missing_ok=True)
    lock.unlink(missing_ok=True)
