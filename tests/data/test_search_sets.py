import math

import numpy as np
import pytest
from PIL import Image

from beta_darts_jax import load_images
from beta_darts_jax.data.search_sets import SearchSet
from beta_darts_jax.data.splits import ProxySplit, balanced_order, proxy_split

SIZES = {"a": 30, "b": 20, "c": 10}
LABELS = np.repeat([0, 1, 2], list(SIZES.values()))
SPLIT = ProxySplit(36, 18, 12)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Class folders alone, where each image has its index for a colour."""
    root = tmp_path_factory.mktemp("photos")
    for index, label in enumerate(LABELS):
        (root / "abc"[label]).mkdir(exist_ok=True)
        Image.new("RGB", (14, 10), (index,) * 3).save(root / "abc"[label] / f"{index:02}.png")
    return root


@pytest.fixture(scope="module")
def folder(root):
    return SearchSet.open("imagenet", root, 8)


def streamed(images, first_step=0, **settings):
    """For w and for α, the indices and labels, [step, slot]."""
    defaults = {"seed": 0, "split": SPLIT, "batch_size": 5, "epochs": 2, "shuffle_labels": False}
    steps = list(images.stream(first_step, **(settings := defaults | settings)))
    size = min(settings["batch_size"], settings["split"].weight_images)
    halves = (np.split(np.stack(each), [size], axis=1) for each in zip(*steps, strict=True))
    sides = list(zip(*halves, strict=True))
    for pixels, labels in sides:
        assert (pixels.dtype, labels.dtype, pixels.shape[2:]) == (np.uint8, np.int32, images.shape)
    return [(pixels[..., 0, 0, 0], labels) for pixels, labels in sides]


def test_small_sets_stay_in_memory():
    whole, opened = load_images(), SearchSet.open("cifar10-sample", space_name="mobilenet")
    for fact in ("name", "classes", "fingerprint", "preprocessing", "fraction"):
        assert getattr(opened, fact) == getattr(whole, fact)
    assert SearchSet.open("cifar10-sample", None, 8).in_memory.images.shape[1] == 8


def test_imagenet_is_streamed_and_identified_with_its_side(folder, root):
    assert (folder.in_memory, folder.count, folder.classes, folder.fraction) == (None, 60, 3, 1)
    assert folder.chance_loss == pytest.approx(math.log(2) / 2 + math.log(3) / 3 + math.log(6) / 6)
    larger = SearchSet.open("imagenet", root, 12)
    assert larger.shape == (12, 12, 3) and larger.fingerprint != folder.fingerprint


def test_any_stretch_of_the_order_is_balanced():
    rng = np.random.default_rng(0)
    for _ in range(100):
        labels = rng.choice(4, 200, p=[0.6, 0.3, 0, 0.1])
        order, (start, stop) = balanced_order(rng, labels), np.sort(rng.choice(200, 2))
        assert sorted(order) == list(range(200))
        expected = np.bincount(labels) * (stop - start) / 200
        assert abs(np.bincount(labels[order[start:stop]], minlength=4) - expected).max() < 3


def test_w_walks_its_subset_each_epoch_and_alpha_takes_full_batches_of_another(folder):
    (weight, weight_labels), (alpha, alpha_labels) = streamed(folder)
    assert weight.shape == alpha.shape == (8, 5)
    first, second = epochs = weight.reshape(2, 20)
    assert len(set(first[:18])) == 18 and set(first) == set(second) and (first != second).any()
    assert np.bincount(LABELS[first[:18]]).tolist() == [9, 6, 3]
    expected = np.where(np.arange(20) < 18, LABELS[epochs], -1)
    np.testing.assert_array_equal(weight_labels.reshape(2, 20), expected)

    np.testing.assert_array_equal(alpha_labels, LABELS[alpha])
    assert all(len(set(walk)) == 10 for walk in alpha.reshape(4, 10))
    assert len(set(alpha.flat) - set(first)) == len(set(alpha.flat)) == 12
    assert set(streamed(folder, seed=1)[0][0].flat) != set(first)


def test_a_step_depends_only_on_the_seed_and_its_number(folder):
    rest = [(indices[3:], labels[3:]) for indices, labels in streamed(folder)]
    np.testing.assert_equal(streamed(folder, 3), rest)


def test_shuffled_labels_stay_with_their_images(folder):
    both = streamed(folder, batch_size=100, shuffle_labels=True)
    indices, labels = (np.hstack(values) for values in zip(*both, strict=True))
    assert indices.shape == (2, 30) and (labels != LABELS[indices]).any()
    assert len(set(zip(indices.flat, labels.flat, strict=True))) == 30
    assert sorted(labels[0]) == sorted(LABELS[indices[0]])


def test_a_large_folder_is_streamed_with_the_splits_that_it_has_in_memory(root, monkeypatch):
    held = SearchSet.open(str(root), side=8)
    monkeypatch.setattr("beta_darts_jax.data.image_set.MAX_BYTES", 100)
    large = SearchSet.open(str(root), side=8)
    assert not large.in_memory and large.split_fingerprint == held.split_fingerprint
    assert large.preprocessing.mean == pytest.approx(held.preprocessing.mean, abs=1e-6)

    sides = np.split(held.in_memory.images[:, 0, 0, 0], [held.boundary])
    whole = streamed(large, split=proxy_split(large, 1, 0.5), batch_size=100, epochs=1)
    assert [set(indices.flat) for indices, _ in whole] == list(map(set, sides))
    for seed in range(5):
        few = streamed(large, seed=seed, split=proxy_split(large, 6 / 48, 0.5), epochs=1)
        assert [sorted(labels.flat) for _, labels in few] == [[0, 1, 2]] * 2
