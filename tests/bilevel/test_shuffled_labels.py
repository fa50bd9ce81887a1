import jax
import numpy as np

from tests.bilevel import toy

IMAGES = np.arange(44, dtype=np.uint8).reshape(44, 1, 1, 1)
LABELS = np.repeat([0, 1, 2], [22, 15, 7])


@jax.jit
def sample(numbers):
    """The labels of all images, and the batches of three epochs."""

    def draw(subsets, index):
        subsets, *batches = toy.SAMPLER.draw(
            subsets, numbers.seed, index, jax.device_put((IMAGES, LABELS))
        )
        return subsets, batches

    subsets = toy.SAMPLER.init(numbers.seed, LABELS, numbers.shuffle_labels)
    return subsets.labels, jax.lax.scan(draw, subsets, np.arange(6))[1]


def sampled(seed=0, **settings):
    return jax.device_get(sample(toy.method_and_numbers("darts", seed, **settings)[1]))


def test_the_control_deals_the_same_labels_to_other_images():
    np.testing.assert_array_equal(sampled()[0], LABELS)
    first, second = (sampled(seed, shuffle_labels=True)[0] for seed in (0, 1))
    np.testing.assert_array_equal(np.sort(first), LABELS)
    assert (first != LABELS).mean() > 0.3 and (first != second).mean() > 0.3


def test_the_control_sees_the_same_batches_and_each_image_keeps_its_new_label():
    (_, plain), (dealt, control) = sampled(), sampled(shuffle_labels=True)
    for (plain_images, plain_labels), (images, labels) in zip(plain, control, strict=True):
        np.testing.assert_array_equal(images, plain_images)
        indices = np.round((images.squeeze() * 0.25 + 0.5) * 255).astype(int)
        np.testing.assert_array_equal(labels, np.where(plain_labels < 0, -1, dealt[indices]))
