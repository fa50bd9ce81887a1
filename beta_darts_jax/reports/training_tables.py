"""The tables of the trainings that lie in the folders of searches."""

import collections
import json
import re
from collections.abc import Iterator
from pathlib import Path

from beta_darts_jax.records.folders import Identity
from beta_darts_jax.records.trainings import TrainingFolder
from beta_darts_jax.reports.baselines import row_label
from beta_darts_jax.reports.comparison import Comparison
from beta_darts_jax.reports.sheets import Sheet
from beta_darts_jax.reports.trained import MOST_SHOWN_CLASSES, ScoredSet, TrainedGenotype

_NAME = re.compile(r"(?:train|baseline-(.+))-[0-9a-f]{8}")


def training_sheets(comparison: Comparison) -> dict[str, Sheet]:
    """A table for each recipe and data, and the confusion matrices of its found cells."""
    alike: dict[str, dict[str, TrainedGenotype]] = collections.defaultdict(dict)
    identities = {}
    for label, identity, trained in _trainings(comparison):
        shared = identity.settings | {"genotype": None, "operations": None}
        key = json.dumps([shared, identity.data["fingerprint"]], sort_keys=True)
        alike[key][label], identities[key] = trained, identity
    sheets = {}
    for number, (key, rows) in enumerate(alike.items(), 1):
        scored = ScoredSet.of(identities[key], list(rows.values()))
        sheets[f"trained-{number}"] = scored.summary(rows, _describe(scored.identity))
        found = [label for label, each in rows.items() if each.search_seeds]
        for place, label in enumerate(found * (len(scored.class_names) <= MOST_SHOWN_CLASSES), 1):
            if sheet := scored.confusion_sheet(rows[label], label):
                sheets[f"trained-{number}-confusion-{place}"] = sheet
    return sheets


def _trainings(comparison: Comparison) -> Iterator[tuple[str, Identity, TrainedGenotype]]:
    """Those with an ended run, each with a label."""
    for method, variant in comparison.variants.items():
        for path in _folders(variant.search.folder):
            folder = TrainingFolder(path)
            if not (ended := [run for run in folder.runs() if run.has_result]):
                continue
            identity = ended[0].identity()
            genotype, baseline = identity.settings["genotype"], _NAME.sub(r"\1", path.name)
            found = [] if baseline else variant.found
            finders = tuple(run.seed for run in found if run.genotype == genotype)
            if baseline or finders:
                seeds = [run.manifest()["seed"] for run in ended]
                trained = TrainedGenotype.read(folder, seeds, finders)
                label = f"{method}, {trained.label}" if finders else row_label(baseline)
                yield label, identity, trained


def _folders(search: Path) -> list[Path]:
    """The found cells' first."""
    paths = (*sorted(search.glob("train-*")), *sorted(search.glob("baseline-*")))
    return [path for path in paths if _NAME.fullmatch(path.name)]


def _describe(identity: Identity) -> str:
    settings = identity.settings
    return (
        f"Trained on {identity.data_name} with {settings['channels']} channels, "
        f"{settings['layers']} layers and a rate of {settings['learning_rate']:g}. Only "
        "`train --baselines` says whether a difference is more than chance."
    )
