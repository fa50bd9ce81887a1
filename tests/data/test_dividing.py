import jax
import numpy as np
import pytest

from beta_darts_jax.data.batches import draw_stratified
from beta_darts_jax.data.dividing import set_aside, units_of
from beta_darts_jax.data.splits import ProxySplit


@pytest.mark.parametrize("seed", range(20))
def test_single_images_give_each_class_its_share_and_a_place_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    sizes, share = rng.integers(1, 40, 6), rng.uniform(0.02, 0.98)
    labels = np.repeat(np.arange(6), sizes)
    aside = set_aside(labels, rng.permutation(len(labels)), share)
    expected = np.minimum(np.maximum(np.rint(share * sizes), 1), sizes - 1)
    np.testing.assert_array_equal(np.bincount(labels[aside], minlength=6), expected)


@pytest.mark.parametrize("pure", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_groups_stay_whole_and_near_their_share_at_nine_to_one(seed, pure):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(200), rng.integers(1, 9, 200))
    labels = (groups % 10 == 0 if pure else rng.random(len(groups)) < 0.1).astype(int)
    aside = set_aside(labels, rng.permutation(200)[groups], 0.2)
    assert not set(groups[aside]) & set(groups[~aside])
    np.testing.assert_allclose(np.bincount(labels[aside]) / np.bincount(labels), 0.2, atol=0.05)


def test_identical_images_tie_their_groups_together():
    contents, groups = np.array([4, 1, 1, 3, 0, 2]), np.array([0, 0, 1, 1, 2, 3])
    assert units_of(contents, groups).tolist() == [1, 1, 1, 1, 0, 2]


def test_a_proxy_has_every_class_in_proportion_and_differs_between_seeds():
    labels = np.tile(np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [150, 49, 1])), 2)
    keys = jax.random.split(jax.random.key(0), 3)
    draw = jax.vmap(
        lambda key, labels: draw_stratified(key, labels, ProxySplit(200, 21, 9)), (0, None)
    )
    for_weights, for_alpha = map(np.asarray, jax.jit(draw)(keys, labels))
    assert for_weights.max() < 200 <= for_alpha.min()
    assert len({frozenset(each) for each in for_weights}) == 3
    for side, expected in ((for_weights, [15, 5, 1]), (for_alpha, [6, 2, 1])):
        assert [np.bincount(labels[list(set(each))]).tolist() for each in side] == [expected] * 3
