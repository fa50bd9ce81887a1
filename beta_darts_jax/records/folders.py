"""A search's folder, with one folder in it for each seed."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.records.results import Epoch, Firing, RunResult, Status

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Identity:
    """What, with a seed, decides a run's result."""

    settings: dict[str, Any]
    data: dict[str, Any]
    """The `fingerprint`, which counts, and a description, which does not."""

    def digest(self) -> str:
        facts = json.dumps([self.settings, self.data["fingerprint"]], sort_keys=True)
        return hashlib.sha256(facts.encode()).hexdigest()[:8]

    def differences(self, other: "Identity") -> list[str]:
        found = [
            f"{name} {self.settings.get(name)}, not {other.settings.get(name)}"
            for name in self.settings | other.settings
            if self.settings.get(name) != other.settings.get(name)
        ]
        if self.data["fingerprint"] != other.data["fingerprint"]:
            found.insert(0, f"other images, from {self.data['name']}")
        return found


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """One seed's files: `run.json`, `history.jsonl`, `result.json` and `checkpoints/`."""

    path: Path

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def has_result(self) -> bool:
        return (self.path / "result.json").exists()

    @property
    def has_figures(self) -> bool:
        return (self.path / "beta.png").exists()

    def manifest(self) -> dict[str, Any]:
        with self._reading_manifest() as manifest:
            return manifest

    def identity(self) -> Identity:
        with self._reading_manifest() as manifest:
            return Identity(manifest["settings"], manifest["data"])

    def begin(self, identity: Identity, description: dict[str, Any], start: dict[str, Any]) -> None:
        """Records the run, and adds `start` to the list of the times it was started."""
        is_new = not (self.path / "run.json").exists()
        fresh = {"format": FORMAT, **description, **dataclasses.asdict(identity), "starts": []}
        manifest = fresh if is_new else self.manifest()
        manifest["starts"].append(start)
        self.path.mkdir(exist_ok=True)
        write_atomically(self.path / "run.json", _json(manifest, indent=2))

    def write(self, result: RunResult) -> None:
        """Writes the history so far and then, if the run has ended, its result."""
        lines = (_json(dataclasses.asdict(epoch)) for epoch in result.history)
        write_atomically(self.path / "history.jsonl", "".join(lines))
        if result.status != Status.RUNNING:
            write_atomically(self.path / "result.json", _json(result.outcome(), indent=2))

    def read(self) -> RunResult:
        """The result of a run that has ended."""
        with _reading(self.path / "history.jsonl") as text:
            history = tuple(Epoch(**json.loads(line)) for line in text.splitlines())
        with _reading(self.path / "result.json") as text:
            outcome = json.loads(text)
            criteria = {int(k): v and Firing(**v) for k, v in outcome["criteria"].items()}
            if outcome["epochs"] != len(history):
                raise ValueError(f"it has {outcome['epochs']} epochs, the history {len(history)}")
            return RunResult(outcome["seed"], Status[outcome["status"].upper()], criteria, history)

    @contextlib.contextmanager
    def _reading_manifest(self) -> Iterator[dict[str, Any]]:
        with _reading(self.path / "run.json") as text:
            manifest = json.loads(text)
            if manifest["format"] != FORMAT:
                raise UserError(
                    f"{self.path} has format {manifest['format']}, and this version reads "
                    f"{FORMAT}; upgrade beta-darts-jax."
                )
            yield manifest


@dataclasses.dataclass(frozen=True)
class SearchFolder:
    path: Path

    def run(self, seed: int) -> RunFolder:
        return RunFolder(self.path / f"seed-{seed}")

    def check(self, identity: Identity) -> None:
        """Refuses a folder that holds anything in the way of this search. Writes nothing."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file; give a folder as --out.")
        for path in sorted(self.path.glob("seed-*")):
            if (path / "run.json").exists():
                if differences := RunFolder(path).identity().differences(identity):
                    raise UserError(
                        f"{self.path} holds another search ({'; '.join(differences)}). "
                        "Repeat its settings to carry on, or choose another --out."
                    )
            elif path.is_dir() and any(path.glob("[!.]*")):
                raise UserError(f"{path} holds files but no run.json; choose another --out.")

    @contextlib.contextmanager
    def writing(self, identity: Identity) -> Iterator[None]:
        """Holds the folder's lock, which the system releases if the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise UserError(
                f"Another process is writing to {self.path}; wait for it or choose another --out."
            ) from error
        try:
            self.check(identity)
            yield
        finally:
            lock.release()


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False, default=str) + "\n"


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[str]:
    try:
        yield path.read_text("utf-8-sig")
    except UserError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is missing or damaged ({error!r:.100}); restore it, or choose another --out."
        ) from error
