"""The folder of a search or a training, with one folder in it for each seed."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, ClassVar

from beta_darts_jax.config.search import OFF
from beta_darts_jax.config.shared import SAMPLE
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.records.claims import Claim, live_claims, locked
from beta_darts_jax.records.files import FORMAT, exists, reading, reading_versioned, to_json
from beta_darts_jax.records.results import Decision, Epoch, Firing, Projection, RunResult, Status


@dataclasses.dataclass(frozen=True)
class Identity:
    """What, with a seed, decides a run's result."""

    settings: dict[str, Any]
    data: dict[str, Any]
    """The `fingerprint`, which counts, and a description, which does not."""

    def digest(self) -> str:
        facts = json.dumps([self.settings, self.data["fingerprint"]], sort_keys=True)
        return hashlib.sha256(facts.encode()).hexdigest()[:8]

    @property
    def image_sides(self) -> tuple[int, int]:
        """Height and width, of a search or a training."""
        *_, height, width, _ = self.data.get("image_shape") or self.data["shape"]
        return height, width

    def differences(self, other: Identity) -> list[str]:
        ours, theirs = OFF | self.settings, OFF | other.settings
        found = [
            f"{name} {ours.get(name)}, not {theirs.get(name)}"
            for name in ours | theirs
            if ours.get(name) != theirs.get(name)
        ]
        if self.data["fingerprint"] != other.data["fingerprint"]:
            found.insert(0, f"other images, from {self.data['name']}")
        return found

    @property
    def data_name(self) -> str:
        name = self.data["name"]
        return name + " (the bundled 2% of CIFAR-10)" * (name == SAMPLE)

    def describe_data(self) -> str:
        _, height, width, _ = self.data["shape"]
        for_weights, for_alpha = self.data["weight_images"], self.data["alpha_images"]
        text, learner = self.data_name, "the controller" if "curriculum" in self.settings else "α"
        text += f": {for_weights:,} images for w, {for_alpha:,} for {learner}, at {height}×{width}"
        if min(for_weights, for_alpha) < (batch_size := self.settings["batch_size"]):
            text += f"; with fewer than {batch_size}, a batch is all of them"
        return text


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
        if not (path := self.path / "cost.json").exists():
            return 0.0
        with reading(path) as text:
            return float(json.loads(text)["seconds"])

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
        with reading(self.path / "result.json") as text:
            outcome = json.loads(text)
            decisions = tuple(Decision(**each) for each in outcome["decisions"])
            return Projection(Status[outcome["status"].upper()], outcome["genotype"], decisions)


class SeedFolder(Folder):
    """One seed's files: `run.json`, `history.jsonl`, `result.json` and `checkpoints/`."""

    @property
    def has_begun(self) -> bool:
        return exists(self.path / "run.json")

    def manifest(self) -> dict[str, Any]:
        with reading_versioned(self.path / "run.json") as manifest:
            return manifest

    def kind(self) -> str:
        with reading_versioned(self.path / "run.json") as manifest:
            return manifest["kind"]

    def identity(self) -> Identity:
        with reading_versioned(self.path / "run.json") as manifest:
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
            return tuple(kind(**json.loads(line)) for line in text.splitlines())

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
        with reading_versioned(self.path / "run.json") as manifest:
            seed, choices = manifest["seed"], tuple(map(_choice_group, manifest["choices"]))
            space = manifest["settings"]["space"]
        has_ended, history = self.has_result, tuple[Epoch, ...]()
        if has_ended or (self.path / "history.jsonl").exists():
            history = self.history(Epoch)
        if not has_ended:
            return RunResult(seed, Status.RUNNING, {}, history, choices, space=space)
        with reading(self.path / "result.json") as text:
            outcome = json.loads(text)
            criteria = {int(k): v and Firing(**v) for k, v in outcome["criteria"].items()}
            if outcome["epochs"] != len(history):
                raise ValueError(f"it has {outcome['epochs']} epochs, the history {len(history)}")
            status = Status[outcome["status"].upper()]
            run = RunResult(seed, status, criteria, history, choices, space=space)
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


def _choice_group(record: dict[str, Any]) -> ChoiceGroup:
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
    return ChoiceGroup(**fields)
