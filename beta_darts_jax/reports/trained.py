"""One genotype's trainings, and the tables of their metrics."""

import dataclasses
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.cells import cell_len

from beta_darts_jax.genotypes.sizes import Scale
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.records.predictions import MOST_CONFUSED_CLASSES, Predictions
from beta_darts_jax.records.trainings import METRICS, TrainedRun, TrainingFolder, trained_genotype
from beta_darts_jax.reports.sheets import FineSpread, Sheet, Spread
from beta_darts_jax.reports.sizes import Network, network_size

TITLES = dict(zip(METRICS, ("top-1", "top-5", "Balanced", "AUROC"), strict=True))
MOST_SHOWN_CLASSES = 12
"""A larger confusion matrix is only in files and JSON."""
_IMAGES = {
    "test": "test images",
    "valid": "validation images",
    "holdout": "held-out training images",
}
_WIDEST_NAMES = 90
"""The columns of text that the class names may take, before numbers stand in for them."""
_MOST_NAMED = 5


@dataclasses.dataclass(frozen=True)
class TrainedGenotype:
    """One genotype's runs, in the order of their seeds."""

    genotype: str
    search_seeds: tuple[int, ...]
    """Those that found it, if it comes from a search."""
    network: Network
    folder: Path
    runs: tuple[TrainedRun, ...]
    groups: np.ndarray | None = dataclasses.field(repr=False, compare=False)
    """That of each scored image, if the data names any."""

    @classmethod
    def read(
        cls, folder: TrainingFolder, seeds: Sequence[int], search_seeds: tuple[int, ...] = ()
    ) -> TrainedGenotype:
        """Those of `seeds`, which have ended."""
        identity = folder.run(seeds[0]).identity()
        settings, data, genotype = identity.settings, identity.data, trained_genotype(identity)
        side, _, image_channels = data["image_shape"]
        scale = Scale(
            *(settings["channels"], settings["layers"], data["classes"], side, image_channels),
            **{n: settings[n] for n in ("stem", "squeeze_excite", "stem_stride") if n in settings},
        )
        runs = tuple(folder.run(seed).read() for seed in seeds)
        size, groups = network_size(genotype, scale), folder.run(seeds[0]).groups()
        return cls(str(genotype), search_seeds, size, folder.path, runs, groups)

    def accuracy(self, score: str = "top1") -> Spread | None:
        """Of `top1`, `top5`, `balanced_accuracy` or `auroc`, over training seeds.

        None if one diverged, since the rest would flatter the genotype.
        """
        return spread(score, [getattr(run, score) for run in self.runs])

    @property
    def label(self) -> str:
        return f"search {name_seeds(self.search_seeds)}" if self.search_seeds else "this cell"

    @property
    def predictions(self) -> list[Predictions]:
        """Of the runs that finished."""
        return [run.predictions for run in self.runs if run.predictions]

    def confusion(self) -> np.ndarray | None:
        """[true class, predicted class], summed over the runs that finished."""
        matrices: Any = [each.confusion() for each in self.predictions]
        return np.sum(matrices, axis=0) if matrices and matrices[0] is not None else None

    def to_json(self) -> dict[str, object]:
        confusion = self.confusion()
        return {
            "genotype": self.genotype,
            "search_seeds": self.search_seeds,
            "network": dataclasses.asdict(self.network),
            **{score: (found := self.accuracy(score)) and vars(found) for score in METRICS},
            "confusion": None if confusion is None else confusion.tolist(),
            "folder": str(self.folder),
        }


@dataclasses.dataclass(frozen=True)
class ScoredSet:
    """The images that several trainings were scored on."""

    identity: Identity
    example: Predictions | None
    """Those of any run that finished."""

    @classmethod
    def of(cls, identity: Identity, trained: Sequence[TrainedGenotype]) -> ScoredSet:
        return cls(identity, next((found for each in trained for found in each.predictions), None))

    @property
    def split(self) -> str:
        settings = self.identity.settings
        return "holdout" if settings["holdout"] else settings.get("score_on", "test")

    @property
    def class_names(self) -> list[str]:
        data = self.identity.data
        return list(data["class_names"] or map(str, range(data["classes"])))

    @property
    def absent_classes(self) -> list[str]:
        counts = self.example.counts if self.example else ()
        return [name for name, count in zip(self.class_names, counts, strict=False) if not count]

    @property
    def metrics(self) -> list[str]:
        """Those worth a column."""
        return [name for name in METRICS if name != "top5" or self.identity.data["classes"] > 5]

    def majority(self) -> dict[str, float | None]:
        """The metrics of always answering with this set's commonest class."""
        if not self.example:
            return dict.fromkeys(METRICS)
        counts = self.example.counts
        present = int(np.count_nonzero(counts))
        figures = float(100 * counts.max() / counts.sum()), None, 100 / present
        return dict(zip(METRICS, (*figures, 0.5 if present > 1 else None), strict=True))

    def sheet(self, header: list[str], rows: list[list[Any]], note: str = "") -> Sheet:
        """Each row has an entry for `header`, and then one for each of `metrics`."""
        count, epochs = self.identity.data["scored_images"], self.identity.settings["epochs"]
        images = f"{count:,} {_IMAGES[self.split]}"
        title = f"Accuracy (%) and AUROC on {images} after the last of {epochs} epochs"
        majority = [spread(name, [self.majority()[name]]) for name in self.metrics]
        references: Any = [["majority class", *[None] * (len(header) - 1), *majority]]
        header = [*header, *map(TITLES.__getitem__, self.metrics)]
        note = " ".join([note, *self._remarks()]).strip()
        return Sheet(title, header, rows, note, references if self.example else [])

    def summary(self, trained: Mapping[str, TrainedGenotype], note: str = "") -> Sheet:
        """A row for each label."""
        rows = [
            [label, len(each.runs), each.network.parameters, *map(each.accuracy, self.metrics)]
            for label, each in trained.items()
        ]
        note = f"{note} Mean ± sample standard deviation over training seeds."
        return self.sheet(["Cell", "Seeds", "Parameters"], rows, note)

    def confusion_sheet(self, trained: TrainedGenotype, label: str = "") -> Sheet | None:
        if (matrix := trained.confusion()) is None:
            return None
        names = columns = list(map(_shown, self.class_names))
        if sum(cell_len(name) + 3 for name in names) > _WIDEST_NAMES:
            columns = [f"#{number}" for number in range(1, 1 + len(names))]
            names = list(map(" ".join, zip(columns, names, strict=True)))
        rows = [
            [name, *row, 100 * row[number] / sum(row) if sum(row) else None]
            for number, (name, row) in enumerate(zip(names, matrix.tolist(), strict=True))
        ]
        seeds = len(trained.predictions)
        title = "Confusion matrix" + f" of {label}" * bool(label)
        title += f", summed over {seeds} training seeds" * (seeds > 1)
        header = ["True class", *(f"as\n{name}" for name in columns), "Recall\n(%)"]
        return Sheet(title, header, rows, "Columns count the predictions.")

    def _remarks(self) -> list[str]:
        found = ["Balanced accuracy is the mean of the classes' recalls."]
        if absent := self.absent_classes:
            names = ", ".join(map(_shown, absent[:_MOST_NAMED]))
            names += f" and {len(absent) - _MOST_NAMED} more" * (len(absent) > _MOST_NAMED)
            found.append(f"No scored image is of class {names}, which it and AUROC leave out.")
        if MOST_SHOWN_CLASSES < len(self.class_names) <= MOST_CONFUSED_CLASSES:
            found.append("The confusion matrix is in `train --json` and each predictions.npz.")
        if self.example and self.example.logits is None:
            found.append("So many images and classes keep no logits, so there is no AUROC.")
        return found


def spread(score: str, values: Sequence[float | None]) -> Spread | None:
    return (FineSpread if score == "auroc" else Spread).of(values)


def name_seeds(seeds: tuple[int, ...]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"


def _shown(name: str) -> str:
    """On one line, and closed so that right-to-left text cannot reverse the numbers after it."""
    text = "".join(" " if unicodedata.category(each) == "Cc" else each for each in name)
    return text + "\u200e" * any(unicodedata.bidirectional(each) in ("R", "AL") for each in text)
