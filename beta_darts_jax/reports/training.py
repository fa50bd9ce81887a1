"""The results of training, with search seeds and training seeds kept apart."""

import dataclasses
import functools
import textwrap
from typing import Any

from beta_darts_jax.records.identity import Identity
from beta_darts_jax.records.results import Status
from beta_darts_jax.records.trainings import METRICS
from beta_darts_jax.reports.baselines import Verdicts, row_label
from beta_darts_jax.reports.sheets import Sheet, Spread
from beta_darts_jax.reports.sizes import size_remarks
from beta_darts_jax.reports.trained import (
    MOST_SHOWN_CLASSES,
    ScoredSet,
    TrainedGenotype,
    name_seeds,
    spread,
)


@dataclasses.dataclass(frozen=True)
class TrainingResult:
    """Printing it gives the command's tables."""

    identity: Identity = dataclasses.field(repr=False)
    """Of the first genotype; the others have the same recipe and data."""
    genotypes: tuple[TrainedGenotype, ...]
    diverged_searches: tuple[int, ...] = ()
    baselines: dict[str, TrainedGenotype] = dataclasses.field(default_factory=dict)

    @property
    def scored_on(self) -> str:
        """`test`, `valid` or `holdout`."""
        return self._scored.split

    @functools.cached_property
    def verdicts(self) -> Verdicts | None:
        """None without baselines."""
        if not self.baselines:
            return None
        return Verdicts.of(self.genotypes, self.baselines)

    def over_searches(self, score: str = "top1") -> Spread | None:
        """Each search seed counts once, with its genotype's mean over the training seeds."""
        means = [each.accuracy(score) for each in self.genotypes for _ in each.search_seeds]
        return spread(score, [mean.mean if mean else None for mean in means])

    def to_json(self) -> dict[str, object]:
        def runs(trained: TrainedGenotype) -> list[dict[str, object]]:
            origin = {"genotype": trained.genotype, "search_seeds": trained.search_seeds}
            return [run.outcome() | origin for run in trained.runs]

        verdicts: Any = self.verdicts
        baselines = [
            {"name": name, **each.to_json(), "runs": runs(each)}
            | {"difference": vars(verdicts.by_baseline[name]), "sentence": verdicts.sentence(name)}
            for name, each in self.baselines.items()
        ]
        return {
            "runs": [run for each in self.genotypes for run in runs(each)],
            "genotypes": [each.to_json() for each in self.genotypes],
            "over_searches": {s: (found := self.over_searches(s)) and vars(found) for s in METRICS},
            "diverged_searches": self.diverged_searches,
            "baselines": baselines,
            "overall": verdicts and verdicts.to_json(),
            "majority_class": self._scored.majority(),
            "class_names": self._scored.class_names,
            "absent_classes": self._scored.absent_classes,
            "scored_on": self.scored_on,
            "data": self._describe_data(),
        }

    def __str__(self) -> str:
        parts = [f"Trained on {self._describe_data()}.", *map(self._describe, self.genotypes)]
        if self.diverged_searches:
            parts.append(f"Search {name_seeds(self.diverged_searches)} diverged and found no cell.")
        table = self._beside_baselines() if self.baselines else self._each_run()
        parts += [*self._confusions(), table.text(), str(self.verdicts or "")]
        if self.scored_on == "holdout" and self.genotypes[0].search_seeds:
            parts.append("The search may have seen these images; only the test set is new to it.")
        return "\n\n".join(filter(None, parts))

    @functools.cached_property
    def _scored(self) -> ScoredSet:
        return ScoredSet.of(self.identity, [*self.genotypes, *self.baselines.values()])

    @property
    def _searches(self) -> int:
        return sum(len(each.search_seeds) for each in self.genotypes)

    def _describe_data(self) -> str:
        data, (height, width, _) = self.identity.data, self.identity.data["image_shape"]
        return f"{self.identity.data_name}: {data['train_images']:,} images at {height}×{width}"

    def _describe(self, trained: TrainedGenotype) -> str:
        settings, size = self.identity.settings, trained.network
        text = f"{settings['channels']} channels, {settings['layers']} layers"
        if trained.search_seeds:
            text = f"Found by search {name_seeds(trained.search_seeds)}; {text}"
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

    def _confusions(self) -> list[str]:
        if len(self._scored.class_names) > MOST_SHOWN_CLASSES:
            return []
        is_one = len(self.genotypes) == 1
        sheets = (
            self._scored.confusion_sheet(each, "" if is_one else each.label)
            for each in self.genotypes
        )
        return [sheet.text() for sheet in sheets if sheet]

    def _each_run(self) -> Sheet:
        rows: list[list[Any]] = []
        metrics, note = self._scored.metrics, ""
        for each in self.genotypes:
            found_by = ", ".join(map(str, each.search_seeds))
            for run in each.runs:
                rows.append(
                    [found_by, str(run.seed), *(spread(m, [vars(run)[m]]) for m in metrics)]
                )
            if len(each.runs) > 1:
                rows.append([found_by, "mean ± std", *map(each.accuracy, metrics)])
        if self._searches > 1:
            rows.append(["mean ± std", "", *map(self.over_searches, metrics)])
            note = f"The last mean is over {self._searches} searches, each with its own mean."
        first = 0 if self._searches else 1
        header = ["Search seed", "Training seed"][first:]
        return self._scored.sheet(header, [row[first:] for row in rows], note)

    def _beside_baselines(self) -> Sheet:
        rows = {each.label: each for each in self.genotypes}
        for name, each in self.baselines.items():
            same = f" (the same as {each.label})" * (each in self.genotypes)
            rows[row_label(name) + same] = each
        return self._scored.summary(rows)
