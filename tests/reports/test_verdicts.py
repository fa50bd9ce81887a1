import numpy as np
import pytest
from scipy import stats

from beta_darts_jax.records.predictions import Predictions
from beta_darts_jax.reports.verdicts import Judge


def answers(labels, logits):
    return [Predictions(each.shape[1], labels, each.argmax(1), each) for each in logits]


def judged(ours, theirs, groups=None):
    judge = Judge.of(ours[0], groups)
    return judge.between(judge.measure(ours), judge.measure(theirs))


def simulated(rng, counts, group=1, seed_spread=0.0, lead=0.0):
    """Two networks, each of which errs on images of its own, whatever its seed."""
    labels = np.repeat(np.arange(len(counts)), counts)
    groups, truth = np.arange(len(labels)) // group, np.eye(len(counts))[labels]

    def network(skill):
        own = rng.normal(size=truth.shape)[groups]
        skills = skill + seed_spread * rng.normal(size=3)
        return answers(labels, [own + s * truth + rng.normal(0, 0.05, own.shape) for s in skills])

    return judged(network(1 + lead), network(1), groups).verdict


@pytest.mark.parametrize(
    "case",
    [
        {"counts": (30, 50), "group": 10},
        {"counts": (2, 10)},
        {"counts": (8, 8, 4)},
        {"counts": (100, 100, 100), "group": 25, "seed_spread": 1.0},
    ],
    ids=["groups", "a rare class", "images", "seeds"],
)
def test_equal_networks_are_seldom_called_different(case):
    rng = np.random.default_rng(0)
    assert np.mean([simulated(rng, **case) != "cannot tell" for _ in range(200)]) < 0.07


@pytest.mark.parametrize(("lead", "verdict"), [(3, "better"), (-3, "worse")])
def test_a_clear_lead_is_seen(lead, verdict):
    assert simulated(np.random.default_rng(0), (42, 114), lead=lead) == verdict


def test_with_equal_seeds_the_interval_is_close_to_delongs():
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    logits = rng.normal(size=(2, 100, 2)) + np.eye(2)[labels]
    scores = logits[..., 1] - logits[..., 0]
    wins = 1.0 * (scores[:, labels == 1, None] > scores[:, None, labels == 0])
    gains = wins[0] - wins[1]
    deviation = np.sqrt(sum(gains.mean(axis).var(ddof=1) / 50 for axis in (0, 1)))

    found = judged(*(answers(labels, [each] * 3) for each in logits))
    assert found.mean == pytest.approx(gains.mean())
    assert found.high - found.mean == pytest.approx(stats.t.ppf(0.975, 98) * deviation, rel=0.02)


def test_one_seed_or_one_image_of_a_class_gives_no_verdict():
    for labels, seeds, expected in [
        ([0, 0, 1, 1], 1, "one seed"),
        ([0, 0, 1], 3, "too few images"),
    ]:
        right = np.eye(2)[labels]
        found = judged(*(answers(np.array(labels), [each] * seeds) for each in (right, -right)))
        assert (found.verdict, found.mean, found.low) == (expected, 1, None)


@pytest.mark.parametrize(
    ("counts", "group", "reach"), [((20, 60), 1, 3 / 20), ((20, 60), 2, 3 / 10), ((10,) * 3, 1, 10)]
)
def test_perfect_scores_get_the_interval_of_the_rule_of_three(counts, group, reach):
    labels = np.repeat(np.arange(len(counts)), counts)
    perfect = answers(labels, [np.eye(len(counts))[labels]] * 3)
    found = judged(perfect, perfect, np.arange(len(labels)) // group)
    assert (found.verdict, found.low, found.high) == pytest.approx(("cannot tell", -reach, reach))
