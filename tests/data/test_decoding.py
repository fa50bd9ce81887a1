import io
import struct
import zlib
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import stats

from beta_darts_jax import UserError
from beta_darts_jax.data.crops import central_box, random_box
from beta_darts_jax.data.decoding import Example, Tones, decode, decode_native


def stored(picture, format="png", **options):
    picture.save(file := io.BytesIO(), format, **options)
    return Example("photo.JPEG", file.getvalue(), 0)


def noise(width, height):
    pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def palette():
    picture = Image.new("P", (9, 7), 1)
    picture.putpalette([0, 0, 0, 200, 100, 50])
    return picture


@pytest.mark.parametrize(
    ("example", "colour"),
    [
        (stored(Image.new("L", (9, 7), 90), "jpeg"), (90, 90, 90)),
        (stored(Image.new("CMYK", (9, 7), (55, 155, 205, 0)), "jpeg"), (200, 100, 50)),
        (stored(Image.new("RGBA", (9, 7), (200, 100, 50, 9))), (200, 100, 50)),
        (stored(Image.new("LA", (9, 7), (90, 9))), (90, 90, 90)),
        (stored(Image.new("1", (9, 7), 1)), (255, 255, 255)),
        (stored(palette(), transparency=b"\x10\x80"), (200, 100, 50)),
        (stored(palette(), "gif"), (200, 100, 50)),
        (stored(Image.new("I;16", (9, 7), 90 * 257)), (90, 90, 90)),
        (stored(Image.new("I;16", (9, 7), 90 * 257), "ppm"), (90, 90, 90)),
        (stored(Image.new("I;16B", (9, 7), 90 * 257), "tiff"), (90, 90, 90)),
        (stored(Image.new("L", (9, 7), 90), exif=b"Exif\0\0broken metadata"), (90, 90, 90)),
    ],
    ids=lambda _: "",
)
@pytest.mark.parametrize("crop", [None, partial(central_box, 2)])
@pytest.mark.filterwarnings("error")
def test_every_kind_of_pixel_becomes_rgb(example, colour, crop):
    np.testing.assert_allclose(decode(example, (2, 2, 3), crop), np.tile(colour, (2, 2, 1)), atol=2)


@pytest.mark.parametrize("format", ["jpeg", "png", "tiff"])
@pytest.mark.parametrize("orientation", range(10))
def test_images_are_turned_upright(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    example = stored(noise(6, 4), format, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(example.content))))
    np.testing.assert_array_equal(decode(example, expected.shape), expected)
    np.testing.assert_array_equal(decode_native(example, None).levels, expected)


def deep_png(levels):
    """Pillow writes no 16-bit colour."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return Example("deep.png", b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)), 0)


@pytest.mark.parametrize("channels", [3, 4])
def test_16_bit_colour_keeps_its_lower_bytes(channels):
    levels = np.random.default_rng(0).integers(4096, size=(5, 7, channels))
    levels[..., 3:] = 65535
    np.testing.assert_array_equal(decode_native(deep_png(levels), 128).levels, levels[..., :3])
    found = decode(deep_png(levels), (5, 7, 3), None, Tones(12, 128))
    np.testing.assert_array_equal(found, levels[..., :3] // 16)
    with pytest.raises(UserError, match="have 10 bits"):
        decode(deep_png(levels), (5, 7, 3), None, Tones(10, 128))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_glyph_on_a_transparent_background_stays_visible(mode, ink):
    pixels = np.full((4, 4, 4), ink, np.uint8)
    pixels[..., 3] = 255 * np.eye(4)
    found = decode(stored(Image.fromarray(pixels).convert(mode)), (4, 4, 1), None, Tones(16, 128))
    np.testing.assert_array_equal(found[..., 0], np.where(np.eye(4), ink, 128))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (stored(noise(64, 64), "jpeg").content[:-500], "truncated"),
        (stored(noise(64, 64)).content[:-500], "truncated"),
        (b"<html>Not found</html>", "is none of JPEG"),
        (stored(Image.new("F", (4, 4), 0.5), "tiff").content, "8 or 16 bits"),
        (stored(noise(4, 4), "tiff", save_all=True, append_images=[noise(4, 4)]).content, "frames"),
        (b"P5 9000 9000 255 ", "80,000,000 pixels"),
        (b"P5 90000 90000 255 ", "80,000,000 pixels"),
    ],
    ids=lambda _: "",
)
def test_a_bad_file_is_named(content, cause):
    with pytest.raises(UserError, match=rf"photo\.JPEG.*{cause}"):
        decode(Example("photo.JPEG", content, 0), (8, 8, 3), partial(central_box, 8))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["jpeg", "png", "bmp", "gif", "ppm", "tiff", "webp"])
def test_random_damage_gives_pixels_or_a_user_error(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    rng, content = np.random.default_rng(0), stored(noise(12, 9), format, exif=exif).content
    for _ in range(200):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(min(200, len(content)), size=2)] = rng.integers(256, size=2)
        try:
            pixels = decode(Example("x", damaged.tobytes(), 0), (8, 8, 3), partial(random_box, rng))
        except UserError:
            continue
        assert pixels.shape == (8, 8, 3)


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (256, 256), (40, 61)])
def test_the_central_crop_equals_resizing_and_then_cropping(size):
    picture = noise(*size)
    width, height = (int(256 * length / min(size)) for length in size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    resized = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
    found = decode(stored(picture), (224, 224, 3), partial(central_box, 224))
    np.testing.assert_allclose(found, resized[top : top + 224, left : left + 224], atol=1.5)


def test_a_large_jpeg_shows_the_same_box_as_its_full_decoding():
    example = stored(noise(9, 7).resize((1001, 763), Image.Resampling.BICUBIC), "jpeg", quality=95)
    full = Image.open(io.BytesIO(example.content))
    for seed in range(20):
        box = random_box(np.random.default_rng(seed), *full.size)
        expected = np.asarray(full.resize((48, 48), Image.Resampling.BILINEAR, box), float)
        assert abs(decode(example, (48, 48, 3), lambda *_, box=box: box) - expected).mean() < 1.5


def test_a_small_box_of_a_large_jpeg_keeps_its_detail():
    example = stored(noise(512, 512), "jpeg")
    expected = np.asarray(Image.open(io.BytesIO(example.content)))[:32, 8:40]
    np.testing.assert_array_equal(decode(example, (32, 32, 3), lambda *_: (8, 0, 40, 32)), expected)


def test_random_boxes_follow_the_distribution_of_rejection_sampling():
    rng = np.random.default_rng(0)
    left, top, right, bottom = np.array([random_box(rng, 500, 375) for _ in range(3000)]).T
    area = rng.uniform(0.08, 1, 9000) * 500 * 375
    aspect = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3), 9000))
    fits = (area * aspect <= 500**2) & (area / aspect <= 375**2)

    assert stats.ks_2samp((right - left) * (bottom - top), area[fits]).pvalue > 0.001
    assert stats.ks_2samp((right - left) / (bottom - top), aspect[fits]).pvalue > 0.001
    for start, room in ((left, 500 - right + left), (top, 375 - bottom + top)):
        assert stats.kstest((start + rng.random(3000)) / (room + 1), "uniform").pvalue > 0.001


def test_boxes_lie_inside_any_image():
    rng = np.random.default_rng(0)
    for width, height in np.exp(rng.uniform(0, 8, (500, 2))).astype(int).tolist():
        for left, top, right, bottom in (
            random_box(rng, width, height),
            central_box(224, width, height),
        ):
            assert 0 <= left < right <= width and 0 <= top < bottom <= height
    assert random_box(rng, 3000, 30) == (1480, 0, 1520, 30)
    assert random_box(rng, 30, 3000) == (0, 1480, 30, 1520)
