"""What a run records."""

import dataclasses
import enum
import math
from typing import Any, Literal

from beta_darts_jax.genotypes.choice_group import ChoiceGroup

AlphaRows = dict[str, list[list[float]]]
_OF_ALPHA = "strength", "determined", "supernet_accuracy", "hessian_eigenvalue", "alpha"
_OF_STAGES = "stage", "open_operations", "open_nodes", "reward", "entropy", "best_accuracy"


class Status(enum.IntEnum):
    RUNNING = 0
    FINISHED = 1
    STOPPED = 2
    DIVERGED = 3

    def __str__(self) -> str:
        return self.name.lower()


EndedStatus = Literal["finished", "stopped", "diverged"]
"""As `result.json` has it."""


def has_blown_up(epoch_loss: Any, classes: int) -> Any:
    """A run whose loss over an epoch is many times that of guessing has diverged."""
    return epoch_loss > 20 * math.log(classes)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Epoch:
    """One line of the history. Losses, accuracies and the norm are means over its steps."""

    epoch: int
    """The number of epochs completed."""
    genotype: str
    train_loss: float
    train_accuracy: float
    valid_loss: float | None
    """None, like the accuracy, while α or the controller is frozen."""
    valid_accuracy: float | None
    gradient_norm: float | None
    """None if it overflowed."""
    weight_lr: float

    strength: float | None = None
    """λ."""
    determined: int | None = None
    """The rows of α whose spread has stopped growing."""
    supernet_accuracy: float | None = None
    """On all of α's images, with running statistics."""
    hessian_eigenvalue: float | None = None
    alpha: AlphaRows = dataclasses.field(default_factory=dict)

    stage: int | None = None
    """Counted from 1. Only CNAS has this and what follows, and it has nothing of α's."""
    open_operations: list[str] | None = None
    """In the order in which they opened."""
    open_nodes: int | None = None
    """Where the stages add nodes."""
    reward: float | None = None
    """None, like the entropy, in a warm-up."""
    entropy: float | None = None
    """In nats, summed over a sample's decisions."""
    best_accuracy: float | None = None
    """In a stage's last epoch, that of `genotype` on all of the controller's images."""

    def line(self) -> dict[str, Any]:
        """The fields that its kind of search has."""
        unused = _OF_ALPHA if self.stage else _OF_STAGES
        return {name: value for name, value in vars(self).items() if name not in unused}


@dataclasses.dataclass(frozen=True)
class Firing:
    """The epoch after which a stopping criterion first held, and the cell at that point."""

    epoch: int
    genotype: str


@dataclasses.dataclass(frozen=True)
class Decision:
    """One row of α as DARTS+PT fixed it."""

    row: str
    option: str
    accuracies: dict[str, float]
    """The supernet's, without each option in turn."""


@dataclasses.dataclass(frozen=True)
class Projection:
    """DARTS+PT's derivation from one finished search."""

    status: Status
    genotype: str | None
    decisions: tuple[Decision, ...]

    def outcome(self) -> dict[str, object]:
        return dataclasses.asdict(self) | {"status": str(self.status)}


@dataclasses.dataclass(frozen=True)
class RunResult:
    """One seed's search."""

    seed: int
    status: Status
    criteria: dict[int, Firing | None]
    history: tuple[Epoch, ...] = dataclasses.field(repr=False)
    choices: tuple[ChoiceGroup, ...] = dataclasses.field(repr=False)
    projection: Projection | None = None
    """Where it was asked for. It then supplies the genotype."""
    space: str = "nasbench201"

    @property
    def epochs(self) -> int:
        return len(self.history)

    @property
    def genotype(self) -> str | None:
        """The found cell. A diverged run has none."""
        if self.projection:
            return self.projection.genotype
        return self.history[-1].genotype if self._has_answer else None

    @property
    def alpha(self) -> AlphaRows | None:
        return self.history[-1].alpha if self._has_answer else None

    @property
    def _has_answer(self) -> bool:
        return self.status in (Status.FINISHED, Status.STOPPED)

    def outcome(self) -> dict[str, object]:
        """Everything but the history, as JSON values."""
        return {
            "seed": self.seed,
            "status": str(self.status),
            "epochs": self.epochs,
            "genotype": self.genotype,
            "alpha": self.alpha,
            "criteria": {
                str(criterion): firing and dataclasses.asdict(firing)
                for criterion, firing in self.criteria.items()
            },
        } | ({"projection": self.projection.outcome()} if self.projection else {})
