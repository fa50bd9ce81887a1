"""`comparison.json`: which searches a comparison is made of, and what each is measured against."""

import dataclasses
from pathlib import Path

from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.records.files import FORMAT, reading_versioned, to_json

FILE_NAME = "comparison.json"


@dataclasses.dataclass(frozen=True)
class Listed:
    """One method at one setting."""

    label: str
    folder: str
    """Its search, relative to the comparison's folder."""
    projection: int | None = None
    """DARTS+PT's tuning epochs, if that is the derivation."""
    baseline: str | None = None
    """The label of the entry that it is paired with."""
    control: str | None = None
    """That of its search on shuffled labels."""


@dataclasses.dataclass(frozen=True)
class Listing:
    entries: tuple[Listed, ...]
    metric: str
    seeds: tuple[int, ...] | None = None
    """None for all that the folders hold."""

    def write(self, folder: Path) -> None:
        record = {"format": FORMAT, "kind": "comparison", **dataclasses.asdict(self)}
        write_atomically(folder / FILE_NAME, to_json(record, indent=2))

    @classmethod
    def read(cls, folder: Path) -> "Listing":
        with reading_versioned(folder / FILE_NAME) as record:
            entries = tuple(Listed(**entry) for entry in record["entries"])
            return cls(entries, record["metric"], tuple(record["seeds"]))
