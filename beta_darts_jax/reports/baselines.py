"""Did the search help? Its cells against those that needed none."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from beta_darts_jax.reports.sheets import Sheet
from beta_darts_jax.reports.trained import TrainedGenotype
from beta_darts_jax.reports.verdicts import (
    BETTER,
    ONE_SEED,
    TOO_FEW_IMAGES,
    UNCLEAR,
    WORSE,
    Judge,
    Verdict,
)

_SAME, _DIVERGED = "the same cell", "diverged"
_NAMES = {"all-3x3": "the all-3×3 cell", "resnet": "the ResNet-like cell"}
_METRICS = {"auroc": ("AUROC", "+.3f"), "balanced_accuracy": ("balanced accuracy", "+.2f")}
_SENTENCES = {
    BETTER: "{ours} beat {theirs}",
    WORSE: "{ours} lost to {theirs}",
    UNCLEAR: "the data cannot tell {ours} from {theirs}",
    _SAME: "{ours} is the same as {theirs}, which was trained once",
    _DIVERGED: "a training diverged, so there is no verdict against {theirs}",
    ONE_SEED: "no verdict against {theirs}",
    TOO_FEW_IMAGES: "no verdict against {theirs}",
}


@dataclasses.dataclass(frozen=True)
class Verdicts:
    """Of the found cells' mean, in which each search seed counts once, against each baseline."""

    by_baseline: dict[str, Verdict]
    metric: str | None
    """`auroc` or `balanced_accuracy`. None if a found cell's training diverged."""
    subject: str
    units: str
    """What the scored set is a sample of."""

    @classmethod
    def of(
        cls,
        found: Sequence[TrainedGenotype],
        baselines: Mapping[str, TrainedGenotype],
    ) -> Verdicts:
        """All must have the same training seeds."""
        searches, groups = [len(each.search_seeds) for each in found], found[0].groups
        subject = "the search's cell" if any(searches) else "this cell"
        words = subject + "s" * (len(found) > 1), "images" if groups is None else "groups"
        if not all(map(_is_whole, found)):
            return cls(dict.fromkeys(baselines, Verdict(_DIVERGED)), None, *words)
        judge = Judge.of(found[0].predictions[0], groups)
        measured = [judge.measure(each.predictions) for each in found]
        ours = np.average(measured, axis=0, weights=np.maximum(searches, 1))

        def against(baseline: TrainedGenotype) -> Verdict:
            if [baseline] == list(found):
                return Verdict(_SAME)
            if not _is_whole(baseline):
                return Verdict(_DIVERGED)
            return judge.between(ours, judge.measure(baseline.predictions))

        return cls({name: against(each) for name, each in baselines.items()}, judge.metric, *words)

    @property
    def overall(self) -> str:
        """`better` than every baseline, `worse` than any, or else what keeps it from either."""
        given = {each.verdict for each in self.by_baseline.values()}
        order = WORSE, ONE_SEED, TOO_FEW_IMAGES, _SAME, UNCLEAR, _DIVERGED, BETTER
        return next(each for each in order if each in given)

    def sentence(self, name: str) -> str:
        found = self.by_baseline[name]
        text = _SENTENCES[found.verdict].format(ours=self.subject, theirs=_described(name))
        if found.mean is not None:
            title, form = _METRICS[str(self.metric)]
            figures = f"{found.mean:{form}}"
            if found.low is not None:
                figures += f" [{found.low:{form}}, {found.high:{form}}]"
            text += f": {title} {figures.replace('-', '−')}"
        return f"{text[0].upper()}{text[1:]}."

    def conclusion(self) -> str:
        def named(verdict: str) -> list[str]:
            return [
                _described(n) for n, each in self.by_baseline.items() if each.verdict == verdict
            ]

        wins, ours = f"{len(named(BETTER))} of the {len(self.by_baseline)} baselines", self.subject
        return {
            BETTER: f"Overall, {ours} beat every baseline.",
            WORSE: f"Overall, {ours} lost to {' and '.join(named(WORSE))}, and beat {wins}.",
            UNCLEAR: f"Overall, the data cannot tell: {ours} beat {wins}, and lost to none.",
            _SAME: f"Overall, {ours} is a baseline, so no search was needed for it.",
            _DIVERGED: "Overall, there is no verdict; a lower --learning-rate may give one.",
            ONE_SEED: "One training seed gives no verdict; add --seeds 0 1 2 to get one.",
            TOO_FEW_IMAGES: f"There is no verdict: it needs two classes with two or more scored "
            f"{self.units} each. Add data, or raise --test-share.",
        }[self.overall]

    def to_json(self) -> dict[str, object]:
        return {"verdict": self.overall, "sentence": self.conclusion(), "metric": self.metric}

    def sheet(self, title: str) -> Sheet:
        rows = [[row_label(name), self.sentence(name)] for name in self.by_baseline]
        return Sheet(title, ["Against", "Verdict"], rows, " ".join(self._closing()))

    def __str__(self) -> str:
        return "\n".join([*map(self.sentence, self.by_baseline), *self._closing()])

    def _closing(self) -> list[str]:
        lines = [self.conclusion()]
        if any(each.low is not None for each in self.by_baseline.values()):
            covered = f"the training seeds and the choice of scored {self.units}"
            lines.append(f"In brackets are 95% intervals, which cover {covered}.")
        return lines


def row_label(baseline: str) -> str:
    return _described(baseline).removeprefix("the ")


def _described(baseline: str) -> str:
    return _NAMES.get(baseline, baseline.replace("random-", "random cell "))


def _is_whole(trained: TrainedGenotype) -> bool:
    return len(trained.predictions) == len(trained.runs)
