"""The folder of a search or a training, with one folder in it for each seed."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec

from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.records.claims import Claim, live_claims, locked
from beta_darts_jax.records.files import (
    FORMAT,
    damage_reported,
    exists,
    read_json,
    reading,
    reading_versioned,
    to_json,
)
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.records.manifests import check_manifest
from beta_darts_jax.records.results import (
    Decision,
    EndedStatus,
    Epoch,
    Firing,
    Projection,
    RunResult,
    Status,
)


class _Cost(msgspec.Struct):
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class _Outcome(msgspec.Struct):
    status: EndedStatus
    epochs: int
    criteria: dict[int, Firing | None]


class _ProjectionOutcome(msgspec.Struct):
    status: EndedStatus
    genotype: str | None
    decisions: tuple[Decision, ...]


@dataclasses.dataclass(frozen=True)
class Folder:
    """Where the driver keeps one run of a program."""

    path: Path

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def has_result(self) -> bool:
        return exists(self.path / "result.json")

    @property
    def seconds(self) -> float:
        """The time that its saved steps took. Runs side by side share theirs."""
        path = self.path / "cost.json"
        return read_json(path, _Cost).seconds if path.exists() else 0.0

    def add_seconds(self, seconds: float) -> None:
        self.path.mkdir(exist_ok=True)
        write_atomically(self.path / "cost.json", to_json({"seconds": self.seconds + seconds}))

    def write(self, result: Any) -> None:
        """Writes the result, if the run has ended."""
        if result.status != Status.RUNNING:
            write_atomically(self.path / "result.json", to_json(result.outcome(), indent=2))


class ProjectionFolder(Folder):
    """DARTS+PT's `result.json` and `checkpoints/`."""

    def read(self) -> Projection:
        outcome = read_json(self.path / "result.json", _ProjectionOutcome)
        return Projection(Status[outcome.status.upper()], outcome.genotype, outcome.decisions)


class SeedFolder(Folder):
    """One seed's files: `run.json`, `history.jsonl`, `result.json` and `checkpoints/`."""

    @property
    def has_begun(self) -> bool:
        return exists(self.path / "run.json")

    def manifest(self) -> dict[str, Any]:
        with reading_versioned(self.path / "run.json") as manifest:
            check_manifest(manifest)
            return manifest

    def kind(self) -> str:
        return self.manifest()["kind"]

    def identity(self) -> Identity:
        manifest = self.manifest()
        return Identity(manifest["settings"], manifest["data"])

    def begin(self, identity: Identity, description: dict[str, Any], start: dict[str, Any]) -> None:
        """Records the run, and adds `start` to the list of the times it was started."""
        fresh = {"format": FORMAT, **description, **dataclasses.asdict(identity), "starts": []}
        manifest = self.manifest() if self.has_begun else fresh
        manifest["starts"].append(start)
        self.path.mkdir(exist_ok=True)
        write_atomically(self.path / "run.json", to_json(manifest, indent=2))

    def write(self, result: Any) -> None:
        """Writes the history so far and then, if the run has ended, its result."""
        lines = (to_json(self._line(epoch)) for epoch in result.history)
        write_atomically(self.path / "history.jsonl", "".join(lines))
        super().write(result)

    @property
    def saved_epochs(self) -> int:
        path = self.path / "history.jsonl"
        return len(path.read_bytes().splitlines()) if exists(path) else 0

    def history[Line](self, kind: type[Line]) -> tuple[Line, ...]:
        with reading(self.path / "history.jsonl") as text:
            lines: list[Any] = msgspec.json.Decoder(kind).decode_lines(text)
        return tuple(map(dataclasses.replace, lines))  # msgspec leaves defaults out of `vars`.

    def _line(self, epoch: Any) -> dict[str, Any]:
        return vars(epoch)


class RunFolder(SeedFolder):
    """One seed of a search."""

    def projection(self, tuning_epochs: int) -> ProjectionFolder:
        return ProjectionFolder(self.path / f"projection-{tuning_epochs}")

    def projections(self) -> list[int]:
        """The tuning epochs of those that have ended."""
        names = (path.parent.name for path in self.path.glob("projection-*/result.json"))
        return sorted(int(tail) for name in names if (tail := name[11:]).isdecimal())

    @property
    def has_figures(self) -> bool:
        return any((self.path / name).exists() for name in ("beta.png", "stages.png"))

    def read(self, projection: int | None = None) -> RunResult:
        """The result, or the history so far. `projection` asks for DARTS+PT's cell."""
        manifest, has_ended, history = self.manifest(), self.has_result, tuple[Epoch, ...]()
        seed, space = manifest["seed"], manifest["settings"]["space"]
        choices = msgspec.convert(manifest["choices"], tuple[ChoiceGroup, ...])
        if has_ended or (self.path / "history.jsonl").exists():
            history = self.history(Epoch)
            with damage_reported(self.path / "history.jsonl"):
                _check_history(history, choices)
        if not has_ended:
            return RunResult(seed, Status.RUNNING, {}, history, choices, space=space)
        with damage_reported(path := self.path / "result.json"):
            outcome = read_json(path, _Outcome)
            fired = {firing.epoch for firing in outcome.criteria.values() if firing}
            if outcome.epochs != len(history) or not fired <= {each.epoch for each in history}:
                raise ValueError(f"it does not fit the {len(history)} epochs of history.jsonl")
        status = Status[outcome.status.upper()]
        run = RunResult(seed, status, outcome.criteria, history, choices, space=space)
        if projection is None or run.status == Status.DIVERGED:
            return run
        folder = self.projection(projection)
        found = folder.read() if folder.has_result else Projection(Status.RUNNING, None, ())
        status = run.status if found.status == Status.FINISHED else found.status
        return dataclasses.replace(run, status=status, projection=found)

    def _line(self, epoch: Epoch) -> dict[str, Any]:
        return epoch.line()


@dataclasses.dataclass(frozen=True)
class SeedsFolder[Seed: SeedFolder]:
    """Runs that differ only in their seeds."""

    path: Path
    kind: ClassVar[str]
    seed_folder: ClassVar[Any]

    def run(self, seed: int) -> Seed:
        return self.seed_folder(self.path / f"seed-{seed}")

    def runs(self) -> list[Seed]:
        """Those of this kind that have begun. One run's folder counts as a folder of one seed."""
        paths = [path for path in self.path.glob("seed-*") if SeedFolder(path).has_begun]
        if SeedFolder(self.path).has_begun:
            paths = [self.path]
        runs = map(self.seed_folder, sorted(paths, key=lambda path: (len(path.name), path.name)))
        return [run for run in runs if run.kind() == self.kind]

    def check(self, identity: Identity) -> None:
        """Refuses a folder that holds anything in the way of these runs. Writes nothing."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file; give a folder as --out.")
        for path in sorted(self.path.glob("seed-*")):
            if (run := SeedFolder(path)).has_begun:
                if (kind := run.kind()) != self.kind:
                    raise UserError(f"{self.path} holds a {kind}; choose another --out.")
                if differences := run.identity().differences(identity):
                    raise UserError(
                        f"{self.path} holds another {kind} ({'; '.join(differences)}). "
                        "Repeat its settings to carry on, or choose another --out."
                    )
            elif path.is_dir() and any(path.glob("[!.]*")):
                raise UserError(f"{path} holds files but no run.json; choose another --out.")

    @contextlib.contextmanager
    def claiming(self, identity: Identity, seeds: Collection[int]) -> Iterator[set[int]]:
        """Holds `seeds`, but for those that it yields, which other processes hold."""
        with contextlib.ExitStack() as stack:
            with locked(self.path):
                held = self._held(identity)
                self.check(identity)  # Second, since a claim ends after its runs are recorded.
                if free := sorted(set(seeds) - held):
                    stack.enter_context(Claim(identity.digest(), free).staked(self.path))
            yield held.intersection(seeds)

    def held(self, identity: Identity) -> set[int]:
        """The seeds that some process is working on."""
        if not self.path.exists():
            return set()
        with locked(self.path):
            return self._held(identity)

    def _held(self, identity: Identity) -> set[int]:
        claims = live_claims(self.path)
        if any(claim.digest != identity.digest() for claim in claims):
            raise UserError(
                f"Another process is writing to {self.path} with other settings or data; "
                "choose another --out."
            )
        return {seed for claim in claims for seed in claim.seeds}


class SearchFolder(SeedsFolder[RunFolder]):
    kind: ClassVar[str] = "search"
    seed_folder = RunFolder


def _check_history(history: Sequence[Epoch], choices: Sequence[ChoiceGroup]) -> None:
    shapes = {group.name: [len(group.options)] * len(group.rows) for group in choices}
    for number, epoch in enumerate(history, 1):
        found = {name: list(map(len, rows)) for name, rows in epoch.alpha.items()}
        if epoch.epoch != number or found != ({} if history[0].stage else shapes):
            raise ValueError(f"line {number} does not fit its place, or run.json's choices")
