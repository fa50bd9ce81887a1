"""What training records, and its folders."""

import dataclasses
import io
import json
from typing import Any, ClassVar

from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.records.files import damage_reported, reading
from beta_darts_jax.records.folders import SeedFolder, SeedsFolder
from beta_darts_jax.records.results import Status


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
    variables: dict[str, Any] | None = dataclasses.field(default=None, repr=False, compare=False)
    """Only on their way to the folder."""

    def outcome(self) -> dict[str, object]:
        scores = {name: getattr(self, name) for name in ("top1", "top5", "loss")}
        return {"seed": self.seed, "status": str(self.status), "epochs": len(self.history)} | scores


class TrainedFolder(SeedFolder):
    """A finished run also has `model.npz`."""

    def write(self, result: TrainedRun) -> None:
        if result.variables:
            import numpy as np

            file = io.BytesIO()
            np.savez(file, **result.variables)
            write_atomically(self.path / "model.npz", file.getvalue())
        super().write(result)

    def read(self) -> TrainedRun:
        """That of a run that has ended."""
        history = self.history(TrainingEpoch)
        with reading(self.path / "result.json") as text:
            outcome = json.loads(text)
            status, scores = outcome["status"], (outcome[n] for n in ("top1", "top5", "loss"))
            return TrainedRun(outcome["seed"], Status[status.upper()], history, *scores)

    def variables(self) -> dict[str, Any]:
        import numpy as np

        with damage_reported(path := self.path / "model.npz"), path.open("rb") as file:
            return dict(np.load(file, allow_pickle=False))


class TrainingFolder(SeedsFolder[TrainedFolder]):
    kind: ClassVar[str] = "training"
    seed_folder = TrainedFolder
