import io
import json
import os
import struct
import sys

import google_crc32c
import numpy as np
import psutil
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from beta_darts_jax import UserError, load_images
from beta_darts_jax.data.catalogues import open_catalogue
from beta_darts_jax.data.streaming import stream_batches

RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.integers(256, size=(12, 8, 8, 3), dtype=np.uint8), np.arange(12) // 6


def prepare(
    folder,
    pictures,
    shape=(8, 8, 3),
    dtype=np.uint8,
    with_id=True,
    label=None,
    splits=None,
    set_name="toy",
    shards=None,
):
    """Builds `toy` with TFDS itself, which shuffles the examples. `splits` holds their labels."""
    pictures, splits = list(pictures), splits or {"train": LABELS}
    features = {
        "picture": tfds.features.Image(shape=shape, dtype=dtype),
        "kind": label or tfds.features.ClassLabel(num_classes=2),
    } | ({"id": tfds.features.Text()} if with_id else {})

    class Toy(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION, name = tfds.core.Version("1.0.0"), set_name

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {split: self._generate_examples(labels) for split, labels in splits.items()}

        def _generate_examples(self, labels):
            for n, picture in enumerate(pictures[: len(labels)]):
                encoded = io.BytesIO()
                picture.save(encoded, "png")
                example = {"picture": encoded.getvalue(), "kind": labels[n], "id": f"train_{n:02}"}
                yield n, {key: example[key] for key in features}

    builder = Toy(data_dir=folder, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards)
    )
    return builder


def as_tfrecord(builder):
    def with_crc(content):
        crc = google_crc32c.value(content)
        return content + struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)

    source = builder.as_data_source(
        "train", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
    )
    frames = [with_crc(struct.pack("<Q", len(record))) + with_crc(record) for record in source]
    lengths = builder.info.splits["train"].shard_lengths
    for number, length in enumerate(lengths):
        shard = (
            builder.data_path / f"{builder.name}-train.tfrecord-{number:05}-of-{len(lengths):05}"
        )
        shard.write_bytes(b"".join(frames.pop(0) for _ in range(length)))
    info = builder.data_path / "dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "tfrecord"}))
    return shard


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


@pytest.mark.parametrize("tfrecord", [False, True])
def test_both_file_formats_come_back_in_the_order_of_their_ids(tmp_path, tfrecord):
    builder = prepare(tmp_path, map(Image.fromarray, IMAGES), set_name="cifar10")
    if tfrecord:
        as_tfrecord(builder)
    loaded = load_images("tfds:cifar10", tmp_path, image_size=8)

    np.testing.assert_array_equal(loaded.images, IMAGES)
    np.testing.assert_array_equal(loaded.labels, LABELS)
    assert loaded.preprocessing.mean == pytest.approx((IMAGES / 255).mean((0, 1, 2)), abs=1e-6)
    assert loaded.preprocessing.std == pytest.approx((IMAGES / 255).std((0, 1, 2)), abs=1e-6)
    assert not loaded.preprocessing.flip and not loaded.split_in_order
    assert "tensorflow" not in sys.modules


def test_mixed_sizes_and_16_bit_grey_get_a_test_set(tmp_path):
    pictures = [Image.fromarray(np.full((9 + n, 40), 5000 * n, np.uint16)) for n in range(12)]
    prepare(tmp_path, pictures, (None, None, 1), np.uint16, with_id=False)
    train, test = (load_images("tfds:toy", tmp_path, split=split) for split in ("train", "test"))
    assert train.images.shape == (10, 24, 24, 1) and sorted(test.labels) == [0, 1]
    pairs = sorted(
        pair for s in (train, test) for pair in zip(s.images[:, 5, 5, 0], s.labels, strict=True)
    )
    assert pairs == [(5000 * n // 256, LABELS[n]) for n in range(12)]


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-30], lambda b: b[:99] + b"!!" + b[101:], lambda b: b""]
)
def test_a_damaged_shard_is_named(tmp_path, damage):
    shard = as_tfrecord(prepare(tmp_path, map(Image.fromarray, IMAGES)))
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(UserError, match="toy"):
        load_images("tfds:toy", tmp_path)


def test_sets_that_are_absent_or_have_no_classes_are_named(tmp_path):
    with pytest.raises(UserError, match="No prepared data set 'toy'"):
        load_images("tfds:toy", tmp_path)
    prepare(tmp_path, map(Image.fromarray, IMAGES), label=tfds.features.Scalar(np.int64))
    with pytest.raises(UserError, match="not an image classification set"):
        load_images("tfds:toy", tmp_path)


@pytest.mark.parametrize("tfrecord", [False, True])
def test_many_shards_stream_with_few_open_files(tmp_path, tfrecord):
    labels = np.arange(200) % 2
    pictures = [Image.new("RGB", (8, 8), (n, 0, 0)) for n in range(200)]
    builder = prepare(tmp_path, pictures, splits={"train": labels}, shards=100, set_name="cifar10")
    if tfrecord:
        as_tfrecord(builder)
    before = psutil.Process().num_fds()
    train = open_catalogue("tfds:cifar10", tmp_path, "train")
    (images, found), *_ = stream_batches(
        train, train, seed=0, batch_size=200, epochs=1, side=8, resized_crop=False
    )

    assert sorted(zip(images[:, 0, 0, 0], found, strict=True)) == list(enumerate(labels))
    assert psutil.Process().num_fds() - before < 70
    assert (train.classes, train.class_names, train.channels) == (2, ("0", "1"), 3)
    assert train.preprocessing.mean == pytest.approx((99.5 / 255, 0, 0), abs=1e-6)


def test_imagenet_is_tested_on_its_validation_split(tmp_path):
    splits = {"train": LABELS, "validation": LABELS[:7], "test": [-1] * 5}
    prepare(tmp_path, map(Image.fromarray, IMAGES), splits=splits, set_name="imagenet2012")
    train, test = (open_catalogue("tfds:imagenet2012", tmp_path, s) for s in ("train", "test"))
    assert (len(train), len(test)) == (12, 7) and train.fingerprint != test.fingerprint
    assert train.preprocessing.mean == (0.485, 0.456, 0.406) and train.preprocessing.flip


def test_unlabelled_images_are_refused(tmp_path):
    splits = {"train": [0, 1] * 5 + [-1], "test": [-1] * 5}
    prepare(tmp_path, map(Image.fromarray, IMAGES), splits=splits)
    with pytest.raises(UserError, match=r"toy-train.* has the label -1"):
        load_images("tfds:toy", tmp_path)


@pytest.mark.parametrize("damage", [lambda shard: shard.unlink(), lambda s: os.truncate(s, 999)])
def test_a_missing_or_cut_array_record_is_named(tmp_path, damage):
    builder = prepare(tmp_path, map(Image.fromarray, IMAGES), shards=2)
    damage(builder.data_path / "toy-train.array_record-00001-of-00002")
    with pytest.raises(UserError, match="00001-of-00002"):
        load_images("tfds:toy", tmp_path)
