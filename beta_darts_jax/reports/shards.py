"""What a shard or a job did."""

import collections
import dataclasses
from pathlib import Path
from typing import Any, Literal

from beta_darts_jax.errors import UserError

Outcome = Literal["done", "already done", "skipped", "failed"]


@dataclasses.dataclass(frozen=True)
class RunOutcome:
    name: str
    folder: Path
    outcome: Outcome
    cause: str | None = None
    """Why it was skipped or failed."""

    def __str__(self) -> str:
        cause = f": {self.cause}" if self.cause else ""
        return f"{self.outcome}: {self.name} in {self.folder}{cause}"


@dataclasses.dataclass(frozen=True)
class ShardReport:
    index: int
    count: int
    runs: tuple[RunOutcome, ...]

    def to_json(self) -> dict[str, Any]:
        runs = [vars(run) | {"folder": str(run.folder)} for run in self.runs]
        return {"shard": self.index, "shards": self.count, "runs": runs}

    def __str__(self) -> str:
        counts = collections.Counter(run.outcome for run in self.runs)
        tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        return "\n".join(
            [
                f"Shard {self.index}/{self.count}: {tally or 'the others have all the runs'}.",
                *(f"  {run}" for run in self.runs if run.outcome != "already done"),
                "Once every shard has ended, the same command without --shard prints the result.",
            ]
        )


class RunsFailed(UserError):
    """Some runs did not reach their results, and the others are kept."""

    def __init__(self, failures: list[RunOutcome]) -> None:
        super().__init__(failures)
        self.failures = failures

    def __str__(self) -> str:
        count = len(self.failures)
        return "\n".join(
            [
                f"{count} run{'s' * (count > 1)} did not finish. Mend the cause and run the same "
                "command again, which does only what is missing.",
                *(f"  {run}" for run in self.failures),
            ]
        )
