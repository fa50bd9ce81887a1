import itertools

import numpy as np
import pytest
from scipy.special import softmax

from beta_darts_jax.records.predictions import Predictions


def predictions(labels, logits):
    logits = np.asarray(logits)
    return Predictions(logits.shape[1], np.asarray(labels), logits.argmax(1), logits)


@pytest.mark.parametrize(("classes", "present"), [(2, [0, 1]), (3, [0, 1, 2]), (6, [0, 2, 5])])
def test_metrics_equal_counting_by_hand(classes, present):
    rng = np.random.default_rng(classes)
    labels = np.concatenate([present, rng.choice(present, 40)])
    logits = rng.normal(size=(9, classes))[rng.integers(9, size=len(labels))]  # Many ties.
    shares, areas, recalls = softmax(logits, 1), [], []
    for each in present:
        pairs = itertools.product(shares[labels == each, each], shares[labels != each, each])
        areas.append(np.mean([(ours > theirs) + (ours == theirs) / 2 for ours, theirs in pairs]))
        recalls.append(np.mean(logits[labels == each].argmax(1) == each))
    confusion = np.zeros((classes, classes))
    for label, row in zip(labels, logits, strict=True):
        confusion[label, row.argmax()] += 1

    found = predictions(labels, logits)
    assert found.auroc() == pytest.approx(np.mean(areas))
    assert found.balanced_accuracy() == pytest.approx(100 * np.mean(recalls))
    np.testing.assert_array_equal(found.confusion(), confusion)


def test_confident_answers_keep_their_order():
    assert predictions([0, 1], np.float32([[0, 900], [0, 901]])).auroc() == 1


def test_an_auroc_needs_two_classes_and_logits():
    assert predictions([1, 1], np.eye(2)).auroc() is None
    assert Predictions(2, np.arange(2), np.arange(2)).auroc() is None
