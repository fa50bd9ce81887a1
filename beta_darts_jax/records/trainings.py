"""What training records, and its folders."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np

from beta_darts_jax.formats.atomic import replacing, write_atomically
from beta_darts_jax.genotypes.spaces import Architecture, parse_genotype
from beta_darts_jax.records.files import damage_reported, exists, read_json, to_json
from beta_darts_jax.records.folders import SeedFolder, SeedsFolder
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.records.predictions import Predictions
from beta_darts_jax.records.results import EndedStatus, Status

METRICS = "top1", "top5", "balanced_accuracy", "auroc"


@dataclasses.dataclass(frozen=True)
class TrainingEpoch:
    """One line of the history: means over the epoch's steps, and nothing about test images."""

    epoch: int
    train_loss: float
    """The main head's cross-entropy, without smoothing."""
    train_accuracy: float
    gradient_norm: float
    learning_rate: float


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    """One seed's training. Only a finished one has scores, which are those of its last epoch."""

    seed: int
    status: Status
    history: tuple[TrainingEpoch, ...] = dataclasses.field(repr=False)
    top1: float | None = None
    """In percent."""
    top5: float | None = None
    """None with five classes or fewer."""
    loss: float | None = None
    balanced_accuracy: float | None = None
    """In percent."""
    auroc: float | None = None
    """From 0 to 1."""
    predictions: Predictions | None = dataclasses.field(default=None, repr=False, compare=False)
    variables: dict[str, Any] | None = dataclasses.field(default=None, repr=False, compare=False)
    """Only on their way to the folder."""

    def outcome(self) -> dict[str, object]:
        scores = {name: getattr(self, name) for name in (*METRICS, "loss")}
        return {"seed": self.seed, "status": str(self.status), "epochs": len(self.history)} | scores


class _Outcome(msgspec.Struct):
    seed: int
    status: EndedStatus
    top1: float | None
    top5: float | None
    loss: float | None
    balanced_accuracy: float | None
    auroc: float | None


def own_operations(identity: Identity) -> list[str]:
    """The names of the user's operations that a training's genotype has."""
    return [each.partition(" = ")[0] for each in identity.settings.get("operations", [])]


def trained_genotype(identity: Identity) -> Architecture:
    settings = identity.settings
    return parse_genotype(settings["genotype"], settings["space"], own_operations(identity))


class TrainedFolder(SeedFolder):
    """A finished run also has `model.npz` and `predictions.npz`."""

    def write(self, result: TrainedRun) -> None:
        if result.variables:
            _save(self.path / "model.npz", result.variables)
        if found := result.predictions:
            _save(self.path / "predictions.npz", vars(found) | {"confusion": found.confusion()})
        super().write(result)

    def read(self) -> TrainedRun:
        """That of a run that has ended."""
        history = self.history(TrainingEpoch)
        scores = msgspec.structs.asdict(read_json(self.path / "result.json", _Outcome))
        seed, status = scores.pop("seed"), Status[scores.pop("status").upper()]
        predictions = self._predictions() if status == Status.FINISHED else None
        return TrainedRun(seed, status, history, **scores, predictions=predictions)

    def variables(self) -> dict[str, Any]:
        return _load(self.path / "model.npz")

    def write_scored_names(self, names: list[str]) -> None:
        write_atomically(self.path / "scored.json", to_json(names, indent=0))

    def write_groups(self, groups: np.ndarray) -> None:
        _save(self.path / "groups.npz", {"groups": groups})

    def groups(self) -> np.ndarray | None:
        """A number for each scored image, if the data names groups such as patients."""
        with damage_reported(path := self.path / "groups.npz"):
            return _load(path)["groups"] if exists(path) else None

    def _predictions(self) -> Predictions:
        with damage_reported(path := self.path / "predictions.npz"):
            saved = _load(path)
            each = saved["labels"], saved["predicted"], saved.get("logits")
            return Predictions(int(saved["classes"]), *each)


class TrainingFolder(SeedsFolder[TrainedFolder]):
    kind: ClassVar[str] = "training"
    seed_folder = TrainedFolder


def _save(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})


def _load(path: Path) -> dict[str, Any]:
    with damage_reported(path), path.open("rb") as file:
        return dict(np.load(file, allow_pickle=False))
