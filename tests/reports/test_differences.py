import numpy as np
import pytest
from scipy import stats

from beta_darts_jax.reports.differences import TOO_FEW, Difference


def between(ours, theirs):
    return Difference.between(dict(enumerate(ours)), dict(enumerate(theirs)))


@pytest.mark.parametrize("count", [2, 3, 5, 30])
def test_the_interval_is_that_of_a_paired_t_test(count):
    ours, theirs = np.random.default_rng(count).normal(90, 1, (2, count))
    found = between(ours.tolist(), theirs.tolist())
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_rel(ours, theirs).confidence_interval()
    )


def test_equal_methods_get_a_verdict_one_time_in_twenty():
    draws = np.random.default_rng(0).normal(size=(2000, 2, 3)).tolist()
    assert np.mean([between(*pair).verdict != TOO_FEW for pair in draws]) == pytest.approx(
        0.05, abs=0.015
    )


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ([5.0], TOO_FEW),
        ([5.0, 5.001], TOO_FEW),
        ([5.0, 5.1, 5.2], "better"),
        ([-5.0, -5.1, -5.2], "worse"),
        ([5.0, 0.1, 9.0], TOO_FEW),
        ([0.0, 0.0, 0.0], "the same on all 3 seeds"),
    ],
)
def test_verdicts(ours, verdict):
    assert between(ours, [0.0] * 3).verdict == verdict


def test_pairs_are_by_seed_and_an_unknown_value_gives_no_figure():
    found = Difference.between({7: 3.0, 1: 5.0, 2: 99.0}, {1: 1.0, 7: 1.0, 8: 0.0})
    assert (found.pairs, found.mean) == (2, 3.0)
    assert between([1.0, None, 2.0], [0.0] * 3) is None
    assert between([], [1.0]) is None
