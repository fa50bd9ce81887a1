import colorsys

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from beta_darts_jax.data import distortions

PIXELS = np.random.default_rng(0).integers(256, size=(1, 9, 7, 3), dtype=np.uint8)
PIXELS[0, 0, :3] = [[0, 0, 0], [90, 90, 90], [200, 200, 10]]


def test_cutout_is_a_square_about_any_pixel_clipped_at_the_border():
    cut = np.asarray(distortions.cut_out(jax.random.key(0), np.ones((2000, 8, 6, 2)), 4))
    expected = set()
    for row, column in np.ndindex(8, 6):
        image = np.ones((8, 6, 2), cut.dtype)
        image[max(0, row - 2) : row + 2, max(0, column - 2) : column + 2] = 0
        expected.add(image.tobytes())
    assert {image.tobytes() for image in cut} == expected


@pytest.mark.parametrize("factor", [0.6, 1.4])
@pytest.mark.parametrize(
    ("change", "enhancer"),
    [
        (distortions.change_brightness, ImageEnhance.Brightness),
        (distortions.change_contrast, ImageEnhance.Contrast),
        (distortions.change_saturation, ImageEnhance.Color),
    ],
)
def test_colour_changes_match_pillow(change, enhancer, factor):
    expected = np.asarray(enhancer(Image.fromarray(PIXELS[0])).enhance(factor))
    np.testing.assert_allclose(255 * change(factor, PIXELS / 255)[0], expected, atol=1.5)


@pytest.mark.parametrize("turns", [-0.2, 0.0, 0.13])
def test_hue_matches_colorsys(turns):
    hsv = (colorsys.rgb_to_hsv(*pixel) for pixel in PIXELS.reshape(-1, 3) / 255)
    expected = [colorsys.hsv_to_rgb((hue + turns) % 1, *rest) for hue, *rest in hsv]
    found = distortions.turn_hue(turns, PIXELS / 255)
    np.testing.assert_allclose(found.reshape(-1, 3), expected, atol=1e-5)


@pytest.mark.parametrize("channels", [1, 3])
def test_jitter_gives_each_flat_grey_image_its_own_brightness_within_the_range(channels):
    images = np.full((500, 2, 2, channels), 0.5, np.float32)
    levels = np.asarray(distortions.jitter_colors(jax.random.key(0), images, 0.4))[:, 0, 0, 0]
    np.testing.assert_allclose(np.quantile(levels, [0, 0.5, 1]), [0.3, 0.5, 0.7], atol=0.02)
