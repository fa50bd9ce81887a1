import numpy as np
import pytest
from PIL import Image

from beta_darts_jax.config.spaces import DEFAULT_SPACE
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.data.auto_augment import CHANGES, POLICY, auto_augmented
from beta_darts_jax.data.training_sets import TrainingSets

PIXELS = np.random.default_rng(0).integers(256, size=(41, 41, 3), dtype=np.uint8)


def changed(name, amount, pixels=PIXELS):
    return np.asarray(CHANGES[name](Image.fromarray(pixels), amount))


def test_levels_have_the_published_magnitudes():
    for level, bits in enumerate([8, 8, 7, 7, 6, 6, 5, 5, 4, 4]):
        kept = PIXELS >> (8 - bits) << (8 - bits)
        np.testing.assert_array_equal(changed("posterize", -level / 9), kept)
        solarized = np.where(np.linspace(256, 0, 10)[level] > PIXELS, PIXELS, 255 - PIXELS)
        np.testing.assert_array_equal(changed("solarize", -level / 9), solarized)
    grey = (PIXELS @ [0.299, 0.587, 0.114])[..., None]
    np.testing.assert_allclose(changed("color", -1), grey + 0.1 * (PIXELS - grey), atol=2)


def test_turns_and_shears_move_a_dot_and_fill_with_grey():
    dot = np.zeros((41, 41), np.uint8)
    dot[20, 36] = 255
    turned, sheared = changed("rotate", 1, dot), changed("shear", 1, dot)
    assert np.unravel_index(turned.argmax(), dot.shape) == (12, 34)  # 16 × (sin, cos) of 30°.
    assert np.unravel_index(sheared.argmax(), dot.shape) == (20, 30)
    assert turned[0, 0] == sheared[-1, -1] == 128


@pytest.mark.parametrize("channels", [1, 3])
def test_the_policy_keeps_the_shape_and_changes_images_as_often_as_its_chances_say(channels):
    pixels, rng = PIXELS[..., :channels] // 2 + 120, np.random.default_rng(0)
    results = np.stack([auto_augmented(rng, pixels) for _ in range(500)])
    assert (results.dtype, results.shape[1:], len(POLICY)) == (np.uint8, pixels.shape, 25)
    untouched = np.mean([(1 - first[1]) * (1 - second[1]) for first, second in POLICY])
    assert (results == pixels).all((1, 2, 3)).mean() == pytest.approx(untouched, abs=0.07)


def test_a_stream_augments_its_training_images_alone_and_repeatably():
    plain = TrainingSets.of(TrainConfig(architecture="", data="cifar10-sample"), DEFAULT_SPACE)
    augmented, settings = plain.with_auto_augment(), {"seed": 0, "batch_size": 500, "epochs": 1}
    assert not augmented.in_memory and augmented.preprocessing == plain.preprocessing
    (train, test), expected = (list(each.stream(1, **settings)) for each in (augmented, plain))
    assert 0.8 < (train[0] != expected[0][0]).any((1, 2, 3)).mean() < 0.95
    np.testing.assert_equal((train[1], test), (expected[0][1], expected[1]))
    np.testing.assert_equal(list(augmented.stream(**settings))[1], train)
