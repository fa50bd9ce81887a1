"""`comparison.json`: which searches a comparison is made of, and what each is measured against."""

import collections
import dataclasses
from pathlib import Path

import msgspec

from beta_darts_jax.benchmarks.benchmark import COLUMNS
from beta_darts_jax.config.compare import CompareConfig
from beta_darts_jax.config.labels import describe
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.records.claims import locked
from beta_darts_jax.records.files import FORMAT, reading_versioned, to_json
from beta_darts_jax.records.folders import RunFolder, SearchFolder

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
        with locked(folder):  # Every shard writes it.
            write_atomically(folder / FILE_NAME, to_json(record, indent=2))

    @classmethod
    def read(cls, folder: Path) -> Listing:
        with reading_versioned(folder / FILE_NAME) as record:
            listing = msgspec.convert(record, cls)
            partners = {label for e in listing.entries for label in (e.baseline, e.control)}
            if not listing.entries or not partners <= {None, *(e.label for e in listing.entries)}:
                raise ValueError("it lacks an entry")
            if listing.metric not in COLUMNS:
                raise ValueError("its metric is no benchmark column")
            return listing


def find_listing(folder: Path) -> Listing:
    """That of a comparison, a search, a run or a folder of searches."""
    if (folder / FILE_NAME).exists():
        return Listing.read(folder)
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder; give the --out of a search or a comparison.")
    paths = [folder] if SearchFolder(folder).runs() else sorted(folder.iterdir())
    searches = {path: SearchFolder(path).runs() for path in paths}
    if not (begun := {path: runs for path, runs in searches.items() if runs}):
        raise UserError(f"{folder} holds no search; give the --out of a search or a comparison.")
    return Listing(_entries(folder, begun), CompareConfig.metric)


def _entries(root: Path, searches: dict[Path, list[RunFolder]]) -> tuple[Listed, ...]:
    """Each search and each of its DARTS+PT derivations, paired with β-DARTS++ or else the first."""
    labels = {path: runs[0].manifest()["label"] for path, runs in searches.items()}
    counts, entries = collections.Counter(labels.values()), []
    for path, runs in searches.items():
        label = labels[path] + f" ({path.name})" * (counts[labels[path]] > 1)
        relative = str(path.relative_to(root))
        entries.append(Listed(label, relative))
        for epochs in sorted({epochs for run in runs for epochs in run.projections()}):
            changes = {"derivation": "perturbation", "tuning_epochs": epochs}
            entries.append(Listed(describe(label, changes), relative, epochs))
    defaults = [space.compared[-1] for space in SPACES.values()]
    baseline = next((e for name in defaults for e in entries if e.label == name), entries[0])
    return tuple(
        each if each is baseline else dataclasses.replace(each, baseline=baseline.label)
        for each in entries
    )
