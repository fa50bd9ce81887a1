import collections
import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from beta_darts_jax import augment, load_images
from beta_darts_jax.data.batches import draw_distinct, draw_subsets, reshuffled
from beta_darts_jax.data.catalogues import Catalogue
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.search_sets import SearchSet
from beta_darts_jax.data.splits import ProxySplit, proxy_split
from beta_darts_jax.data.streaming import shuffles


def blank_set(count):
    return SearchSet(Catalogue("blank", 2, None, 1, count, None, "", None), (1, 1, 1))


def test_the_sample_is_balanced_and_stands_for_two_percent():
    train, test = load_images(), load_images(split="test")
    assert (train.images.shape, test.images.shape) == ((1000, 32, 32, 3), (500, 32, 32, 3))
    assert np.bincount(train.labels[:500]).tolist() == [50] * 10
    assert train.images[6, 0, 0].tolist() == [59, 62, 63]  # CIFAR-10's first image is a frog.
    assert proxy_split(SearchSet.of(train), 0.01, 0.5) == ProxySplit(500, 250, 250)
    assert proxy_split(SearchSet.of(train), 0.02, 0.8) == ProxySplit(800, 800, 200)


def test_the_papers_fractions():
    assert proxy_split(blank_set(50_000), 1.0, 0.5) == ProxySplit(25_000, 25_000, 25_000)
    assert proxy_split(blank_set(50_000), 0.01, 0.5) == ProxySplit(25_000, 250, 250)


def test_any_split_fits_its_pools_and_uses_its_fraction():
    rng = random.Random(0)
    for _ in range(500):
        count, share = rng.randrange(100, 3000), rng.uniform(0.2, 0.8)
        fraction = rng.choice([1.0, rng.uniform(0.2, 1)])
        split = proxy_split(blank_set(count), fraction, share)
        assert split.weight_images <= split.boundary <= count - split.alpha_images
        assert abs(split.weight_images + split.alpha_images - fraction * count) <= 1.5


@pytest.mark.parametrize("in_order", [True, False])
def test_subsets_are_disjoint_and_drawn_per_seed(in_order):
    split = ProxySplit(60, 30, 20)
    draws = [draw_subsets(jax.random.key(seed), 100, split, in_order) for seed in (0, 1)]
    for weights, alpha in draws:
        assert len({*weights.tolist(), *alpha.tolist()}) == 50
        assert (weights.max() < 60 <= alpha.min()) == in_order
    assert set(draws[0][0].tolist()) != set(draws[1][0].tolist())


def test_distinct_draws_are_uniform():
    keys = jax.random.split(jax.random.key(0), 2000)
    draws = np.asarray(jax.vmap(lambda key: draw_distinct(key, jnp.arange(10), 3))(keys))
    assert all(len(set(draw)) == 3 for draw in draws)
    np.testing.assert_allclose(np.bincount(draws.ravel()), 600, atol=80)


@pytest.mark.parametrize("flip", [True, False])
def test_augmentation_is_a_uniform_crop_of_the_black_padded_image(flip):
    image = np.random.default_rng(0).integers(1, 256, (4, 8, 2), np.uint8)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])
    crops = [
        padded[top : top + 4, left : left + 8][:, ::step]
        for top, left, step in itertools.product(range(3), range(3), [1, -1][: 1 + flip])
    ]
    expected = (np.array(crops) / 255 - [0.5, 0.2]) / [0.25, 0.1]
    preprocessing = Preprocessing((0.5, 0.2), (0.25, 0.1), 1, flip)
    batch = np.asarray(augment(jax.random.key(0), np.stack([image] * 1800), preprocessing))

    distances = np.abs(batch[:, None] - expected).max((2, 3, 4))
    assert distances.min(1).max() < 1e-5
    counts = collections.Counter(distances.argmin(1))
    np.testing.assert_allclose([counts[n] for n in range(len(crops))], 1800 / len(crops), rtol=0.35)


def test_stratified_batches_always_hold_the_rare_class_in_proportion():
    labels, everything = np.repeat([0, 2, 1], [70, 20, 10]), np.arange(100)
    on_device = jax.jit(lambda n: reshuffled(everything, 0, n, 0, labels=jnp.asarray(labels)))
    for order_of in (on_device, shuffles(0, "shuffle", everything, labels)):
        orders = np.array([order_of(epoch) for epoch in range(50)])
        assert (np.sort(orders) == everything).all() and len(np.unique(orders, axis=0)) == 50
        counts = (labels[orders].reshape(-1, 20, 1) == np.arange(3)[None, None]).sum(1)
        assert abs(counts - [[14, 2, 4]]).max() <= 1
