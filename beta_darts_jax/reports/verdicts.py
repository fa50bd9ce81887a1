"""Whether one network beats another, given the chance in both the seeds and the scored images."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from beta_darts_jax.records.predictions import Predictions
from beta_darts_jax.reports.differences import student_reach

BETTER, WORSE, UNCLEAR = "better", "worse", "cannot tell"
ONE_SEED, TOO_FEW_IMAGES = "one seed", "too few images"
_MOST_BLOCKS = 100


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A mean difference with its 95% interval."""

    verdict: str
    """`better`, `worse`, `cannot tell`, or else why there is no interval."""
    mean: float | None = None
    low: float | None = None
    high: float | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Judge:
    """Compares networks on one scored set, by a jackknife that leaves out each block in turn."""

    metric: str
    """AUROC for two classes; above that it saturates, so balanced accuracy."""
    blocks: np.ndarray
    """The block of each image."""
    freedom: float
    """The degrees of freedom, which the rarest classes limit. 0 if too few to judge."""
    unseen: float
    """How far the metric may move on a kind of image that this set happens to lack."""

    @classmethod
    def of(cls, scored: Predictions, groups: np.ndarray | None = None) -> Judge:
        """Deals the images, or whole `groups`, into blocks class by class."""
        units = np.arange(len(scored.labels)) if groups is None else groups
        _, firsts, unit_of = np.unique(units, return_index=True, return_inverse=True)
        places = np.argsort(np.argsort(scored.labels[firsts], kind="stable"))
        blocks = (places % _MOST_BLOCKS)[unit_of]
        held = np.unique([scored.labels, blocks], axis=1)[0]
        spans = np.unique(held, return_counts=True)[1]
        # Satterthwaite's, for classes that each add a variance of 1 / span.
        freedom = np.sum(1 / spans) ** 2 / np.sum(1 / spans**2 / np.maximum(spans - 1, 1))
        is_enough = (spans > 1).sum() > 1
        has_auroc = scored.classes == 2 and scored.auroc() is not None
        metric = "auroc" if has_auroc else "balanced_accuracy"
        # The rule of three: what none of n units shows may still be true of 3 in n.
        sizes = np.unique(np.unique([scored.labels, unit_of], axis=1)[0], return_counts=True)[1]
        unseen = float(min(1, 3 / sizes.min()) * (1 if has_auroc else 100 / len(sizes)))
        return cls(metric, blocks, min(freedom, blocks.max()) if is_enough else 0, unseen)

    def measure(self, runs: Sequence[Predictions]) -> np.ndarray:
        """[seeds, 1 + blocks]: the metric on all images, and then without each block."""
        left_out = range(-1, self.blocks.max() + 1 if self.freedom else 0)
        return np.array(
            [[getattr(r.subset(self.blocks != b), self.metric)() for b in left_out] for r in runs]
        )

    def between(self, ours: np.ndarray, theirs: np.ndarray) -> Verdict:
        """From two results of `measure`, paired by seed and by image."""
        differences = ours - theirs
        by_seed, by_block = differences[:, 0], differences[:, 1:].mean(0)
        mean, seeds = float(by_seed.mean()), len(by_seed)
        if seeds < 2 or not self.freedom:
            return Verdict(ONE_SEED if self.freedom else TOO_FEW_IMAGES, mean)
        of_images = student_reach(by_block.var() * (len(by_block) - 1), self.freedom)
        if np.allclose(by_block, by_block[0], 0, 1e-9):  # As between perfect scores.
            of_images = self.unseen
        # Banerjee's (1961) sum of the two reaches errs on the wide side, whichever is larger.
        reach = math.hypot(student_reach(by_seed.var(ddof=1) / seeds, seeds - 1), of_images)
        verdict = BETTER if mean > reach else WORSE if mean < -reach else UNCLEAR
        return Verdict(verdict, mean, mean - reach, mean + reach)
