"""A batch taken in parts."""

import chex
import jax
import numpy as np
import optax
import pytest

import beta_darts_jax as bd
from beta_darts_jax.choices import softmax_mixture
from beta_darts_jax.spaces.passes import supernet_pass
from tests.bilevel.toy import Toy

pytestmark = pytest.mark.usefixtures("float64")

IMAGES = np.random.default_rng(0).normal(size=(14, 1, 1, 3))
LABELS = np.r_[IMAGES[:10, 0, 0].argmax(1), [-1] * 4]
PARTS = slice(0, 10, 3), slice(1, 10, 3), slice(2, 10, 3)


def search(flood_level=0.0):
    optimizer = optax.chain(bd.flooding(flood_level), optax.sgd(1.0))
    init, step = bd.bilevel_search(Toy(micro_batch_size=4), optimizer, optax.set_to_zero())
    return init(jax.random.key(0), IMAGES), jax.jit(step)


def part_by_part(state):
    """Each part's pass, and their means by the number of images."""
    results, statistics = [], state.batch_stats
    for part in PARTS:
        arguments = state.weights, softmax_mixture(state.alpha), statistics
        results.append(supernet_pass(Toy(), "all")(*arguments, (IMAGES[part], LABELS[part])))
        statistics = results[-1].batch_stats
    mean = jax.tree.map(lambda *values: np.average(values, 0, [4, 3, 3]), *results)
    return results, mean._replace(batch_stats=statistics)


def test_parts_have_their_own_statistics_and_count_by_their_images():
    state, _ = search()
    arguments = state.weights, softmax_mixture(state.alpha), state.batch_stats, (IMAGES, LABELS)
    found = supernet_pass(Toy(micro_batch_size=4), "all")(*arguments)
    chex.assert_trees_all_close(found, part_by_part(state)[1], atol=1e-12)


@pytest.mark.parametrize("sign", [1, -1])
def test_flooding_follows_the_whole_batchs_loss(sign):
    results, mean = part_by_part(search()[0])
    level = mean.objective - sign * 1e-6
    assert min(r.objective for r in results) < level < max(r.objective for r in results)
    state, step = search(level)
    after, _ = step(state, (IMAGES, LABELS), (IMAGES, LABELS))
    expected = optax.tree.add_scale(state.weights, -sign, mean.weight_gradient)
    chex.assert_trees_all_close(after.weights, expected, atol=1e-12)


def test_label_smoothing_is_the_cross_entropy_with_smoothed_targets():
    def smoothed(logits, labels, _, mean):
        return mean(optax.softmax_cross_entropy(logits, 0.7 * jax.nn.one_hot(labels, 3) + 0.1))

    state, _ = search()
    arguments = state.weights, softmax_mixture(state.alpha), state.batch_stats, (IMAGES, LABELS)
    runs = supernet_pass(Toy(), "all", label_smoothing=0.3), supernet_pass(Toy(), "all", smoothed)
    ours, expected = (run(*arguments) for run in runs)
    assert ours.objective == ours.cross_entropy  # Flooding could never reach the smoothed loss.
    chex.assert_trees_all_close(ours[1:], expected[1:], atol=1e-12)
