"""The results of training, with search seeds and training seeds kept apart."""

import dataclasses
import textwrap
from pathlib import Path
from typing import Any

from beta_darts_jax.records.folders import Identity
from beta_darts_jax.records.results import Status
from beta_darts_jax.records.trainings import TrainedRun
from beta_darts_jax.reports.sheets import Sheet, Spread
from beta_darts_jax.reports.sizes import Network, size_remarks

_SCORES = ("top1", "top5")


@dataclasses.dataclass(frozen=True)
class TrainedGenotype:
    """One genotype's runs, in the order of their seeds."""

    genotype: str
    search_seeds: tuple[int, ...]
    """Those that found it, if it comes from a search."""
    network: Network
    folder: Path
    runs: tuple[TrainedRun, ...]

    def accuracy(self, score: str = "top1") -> Spread | None:
        """Over training seeds. None if one diverged, since the rest would flatter the genotype."""
        return Spread.of([getattr(run, score) for run in self.runs])


@dataclasses.dataclass(frozen=True)
class TrainingResult:
    """Printing it gives the command's table."""

    identity: Identity = dataclasses.field(repr=False)
    """Of the first genotype; the others have the same recipe and data."""
    genotypes: tuple[TrainedGenotype, ...]
    diverged_searches: tuple[int, ...] = ()

    @property
    def scored_on(self) -> str:
        return "holdout" if self.identity.settings["holdout"] else "test"

    def over_searches(self, score: str = "top1") -> Spread | None:
        """Each search seed counts once, with its genotype's mean over the training seeds."""
        means = [each.accuracy(score) for each in self.genotypes for _ in each.search_seeds]
        return Spread.of([mean.mean if mean else None for mean in means])

    def to_json(self) -> dict[str, object]:
        def record(value: Any) -> Any:
            return value and dataclasses.asdict(value)

        genotypes = [
            {
                "genotype": each.genotype,
                "search_seeds": each.search_seeds,
                "network": record(each.network),
                **{score: record(each.accuracy(score)) for score in _SCORES},
                "folder": str(each.folder),
            }
            for each in self.genotypes
        ]
        runs = [
            run.outcome() | {"genotype": each.genotype, "search_seeds": each.search_seeds}
            for each in self.genotypes
            for run in each.runs
        ]
        return {
            "runs": runs,
            "genotypes": genotypes,
            "over_searches": {score: record(self.over_searches(score)) for score in _SCORES},
            "diverged_searches": self.diverged_searches,
            "scored_on": self.scored_on,
            "data": self._describe_data(),
        }

    def __str__(self) -> str:
        parts = [f"Trained on {self._describe_data()}.", *map(self._describe, self.genotypes)]
        if self.diverged_searches:
            parts.append(f"Search {_seeds(self.diverged_searches)} diverged and found no cell.")
        return "\n\n".join([*parts, self._sheet().text()])

    def _describe_data(self) -> str:
        data, (height, width, _) = self.identity.data, self.identity.data["image_shape"]
        return f"{self.identity.data_name}: {data['train_images']:,} images at {height}×{width}"

    def _describe(self, trained: TrainedGenotype) -> str:
        settings, size = self.identity.settings, trained.network
        text = f"{settings['channels']} channels, {settings['layers']} layers"
        if trained.search_seeds:
            text = f"Found by search {_seeds(trained.search_seeds)}; {text}"
        if size.madds:
            text += f": {size.parameters:,} parameters and {size.madds / 1e6:,.1f}M MAdds"
        remarks = size_remarks({self.identity.data["name"]: size})
        lines = [trained.genotype, textwrap.fill(" ".join([f"{text}.", *remarks]), 100)]
        lines += [
            f"Training seed {run.seed} diverged after {len(run.history)} epochs and has no "
            "accuracy; a lower --learning-rate may help."
            for run in trained.runs
            if run.status == Status.DIVERGED
        ]
        return "\n".join([*lines, f"History, checkpoints and model: {trained.folder}"])

    def _sheet(self) -> Sheet:
        rows: list[list[Any]] = []
        for each in self.genotypes:
            found_by = ", ".join(map(str, each.search_seeds))
            rows += [[found_by, str(run.seed), run.top1, run.top5] for run in each.runs]
            if len(each.runs) > 1:
                rows.append([found_by, "mean ± std", *map(each.accuracy, _SCORES)])
        searches, overall = sum(len(each.search_seeds) for each in self.genotypes), []
        note = ""
        if searches > 1:
            overall = [["mean ± std", "", *map(self.over_searches, _SCORES)]]
            note = f"The last row is over {searches} searches, each with its mean over trainings."
        first = 0 if searches else 1
        header = ["Search seed", "Training seed", "top-1", "top-5"][first:]
        count, epochs = self.identity.data["scored_images"], self.identity.settings["epochs"]
        images = {"holdout": "held-out training images", "test": "test images"}[self.scored_on]
        title = f"Accuracy (%) on {count:,} {images} after the last of {epochs} epochs"
        return Sheet(title, header, [row[first:] for row in rows], note, overall)


def _seeds(seeds: tuple[int, ...]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
