"""The tables of the trainings that lie in the folders of searches."""

import collections
import dataclasses
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from beta_darts_jax.genotypes.baselines import baselines_for
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.records.trainings import TrainingFolder, trained_genotype
from beta_darts_jax.reports.baselines import Verdicts, row_label
from beta_darts_jax.reports.comparison import Comparison, VariantResult
from beta_darts_jax.reports.sheets import Sheet
from beta_darts_jax.reports.trained import MOST_SHOWN_CLASSES, ScoredSet, TrainedGenotype

_NAME = re.compile(r"(?:train|baseline-(.+))-[0-9a-f]{8}")


@dataclasses.dataclass(frozen=True)
class _Training:
    method: str
    baseline: str
    """Its name as one; empty for a found cell."""
    identity: Identity
    trained: TrainedGenotype

    @property
    def label(self) -> str:
        return row_label(self.baseline) or f"{self.method}, {self.trained.label}"


def training_sheets(comparison: Comparison) -> dict[str, Sheet]:
    """For each recipe and data: a table, verdicts, and the found cells' confusion matrices."""
    by_recipe = collections.defaultdict(list)
    for each in _trainings(comparison):
        shared = each.identity.settings | dict.fromkeys(("genotype", "operations", "network"))
        key = json.dumps([shared, each.identity.data["fingerprint"]], sort_keys=True)
        by_recipe[key].append(each)
    return {
        f"trained-{number}{suffix}": sheet
        for number, alike in enumerate(by_recipe.values(), 1)
        for suffix, sheet in _sheets(alike, comparison)
    }


def _sheets(alike: Sequence[_Training], comparison: Comparison) -> Iterator[tuple[str, Sheet]]:
    rows = {each.label: each.trained for each in alike}
    scored = ScoredSet.of(alike[0].identity, list(rows.values()))
    judged = {
        method: verdicts
        for method, variant in comparison.variants.items()
        if (verdicts := _verdicts([each for each in alike if each.method == method], variant))
    }
    hint = " Only `train --baselines` says whether a difference is more than chance."
    yield "", scored.summary(rows, _describe(scored.identity) + hint * (not judged))
    for place, (method, verdicts) in enumerate(judged.items(), 1):
        yield f"-verdicts-{place}", verdicts.sheet(f"Did the search help? {method}")
    if len(scored.class_names) <= MOST_SHOWN_CLASSES:
        for place, each in enumerate((each for each in alike if not each.baseline), 1):
            if sheet := scored.confusion_sheet(each.trained, each.label):
                yield f"-confusion-{place}", sheet


def _verdicts(trainings: Sequence[_Training], variant: VariantResult) -> Verdicts | None:
    """Those of `train --baselines`, once every cell is trained, over the seeds that all have."""
    found = {each.trained.genotype: each.trained for each in trainings if not each.baseline}
    if not found or found.keys() != {run.genotype for run in variant.found}:
        return None
    if not any(each.baseline for each in trainings):
        return None
    count = max(int(each.baseline.partition("random-")[2] or 0) for each in trainings)
    by_genotype = {each.trained.genotype: each.trained for each in trainings} | found
    names = baselines_for(trained_genotype(trainings[0].identity), count)
    seeds = set.intersection(*({run.seed for run in each.runs} for each in by_genotype.values()))
    if not seeds or not by_genotype.keys() >= set(map(str, names.values())):
        return None

    def paired(genotype: object) -> TrainedGenotype:
        whole = by_genotype[str(genotype)]
        return dataclasses.replace(whole, runs=tuple(r for r in whole.runs if r.seed in seeds))

    return Verdicts.of(list(map(paired, found)), {n: paired(each) for n, each in names.items()})


def _trainings(comparison: Comparison) -> Iterator[_Training]:
    """Those with an ended run."""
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
                yield _Training(method, baseline, identity, trained)


def _folders(search: Path) -> list[Path]:
    """The found cells' first."""
    paths = (*sorted(search.glob("train-*")), *sorted(search.glob("baseline-*")))
    return [path for path in paths if _NAME.fullmatch(path.name)]


def _describe(identity: Identity) -> str:
    settings = identity.settings
    return (
        f"Trained on {identity.data_name} with {settings['channels']} channels, "
        f"{settings['layers']} layers and a rate of {settings['learning_rate']:g}."
    )
