"""Prepared tensorflow-datasets image classification sets, read without TensorFlow."""

import dataclasses
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core import example_parser, read_only_builder

from beta_darts_jax.data.image_set import ImageSet, Preprocessing, Split, allocate, fill
from beta_darts_jax.data.official import OFFICIAL
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats import tfrecord
from beta_darts_jax.progress import progress_bar

_LARGEST_NATIVE_SIDE, _FALLBACK_SIDE = 64, 32


def read_tfds(name: str, folder: Path | None, split: Split, side: int | None) -> ImageSet:
    """Reads `name` (`set`, `set/config` or `set:version`), sorted by `id` where it has one."""
    source = f"tfds:{name}"
    builder = _builder(name, folder)
    features = builder.info.features
    image_key = _feature_key(source, builder.info, tfds.features.Image)
    label_key = _feature_key(source, builder.info, tfds.features.ClassLabel)
    if split not in builder.info.splits:
        raise UserError(f"{source} has no {split} split, only {', '.join(builder.info.splits)}.")
    if features[image_key].np_dtype not in (np.uint8, np.uint16):
        raise UserError(f"{source} has {features[image_key].np_dtype} pixels; use 8 or 16 bits.")

    count = builder.info.splits[split].num_examples
    height, width, channels = features[image_key].shape
    size = (side, side) if side else _default_size(height, width)
    images = allocate(source, (count, *size, 1 if channels == 1 else 3))
    specs = features.get_serialized_info()
    keys = [key for key in (image_key, label_key, "id") if key in specs]
    parser = example_parser.ExampleParserNp(specs)
    labels, ids = [], []
    with progress_bar(f"Reading {source}", total=count, unit="image", delay=2) as bar:
        try:
            for target, record in zip(images, _records(builder, split), strict=True):
                example = parser.parse_example(record)
                encoded, label, *identifier = (
                    np.asarray(example[key], object).item() for key in keys
                )
                fill(target, _decode(encoded, grey=channels == 1))
                labels.append(label)
                ids += identifier
                bar.update()
        except UserError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            raise UserError(
                f"Cannot read example {len(labels)} of {source} in {builder.data_dir} "
                f"({error!r:.120}); prepare the set again."
            ) from error

    classes = features[label_key].num_classes or max(labels) + 1
    if min(labels) < 0 or len(set(labels)) < 2:
        raise UserError(f"The {split} split of {source} has unlabelled images or only one class.")
    order = sorted(range(count), key=ids.__getitem__) if ids else slice(None)
    image_set = ImageSet(
        source, images[order], np.array(labels, np.int32)[order], classes, _measured(images), False
    )
    official = OFFICIAL.get(builder.name)
    if official and ids and count == official.counts[split]:
        preprocessing = dataclasses.replace(official.preprocessing, padding=min(size) // 8)
        return dataclasses.replace(image_set, preprocessing=preprocessing, split_in_order=True)
    return image_set


def _builder(name: str, folder: Path | None) -> Any:
    try:
        return read_only_builder.builder_from_files(name, data_dir=folder)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise UserError(
            f"No prepared data set {name!r} is in {folder or tfds.core.constants.DATA_DIR}. "
            "Prepare it with `tfds build`, or name its folder with --data-dir."
        ) from error


def _feature_key(source: str, info: Any, kind: type) -> str:
    """The feature of this kind: the only one, or else the supervised one."""
    features = dict(info.features) if isinstance(info.features, tfds.features.FeaturesDict) else {}
    keys = [key for key, feature in features.items() if isinstance(feature, kind)]
    if len(keys) > 1:
        keys = [key for key in keys if key in (info.supervised_keys or ())]
    if len(keys) != 1:
        raise UserError(
            f"{source} is not an image classification set: none of its features "
            f"({', '.join(features)}) is the one {kind.__name__}."
        )
    return keys[0]


def _records(builder: Any, split: Split) -> Iterator[bytes]:
    if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        for path in builder.info.splits[split].filepaths:
            yield from tfrecord.records(Path(path))
    else:
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        yield from builder.as_data_source(split, deserialize_method=raw)


def _default_size(height: int | None, width: int | None) -> tuple[int, int]:
    if not height or not width or max(height, width) > _LARGEST_NATIVE_SIDE:
        return _FALLBACK_SIDE, _FALLBACK_SIDE
    return max(8, height + -height % 4), max(8, width + -width % 4)


def _decode(encoded: bytes, grey: bool) -> Image.Image:
    picture: Image.Image = Image.open(io.BytesIO(encoded))
    if picture.mode.startswith("I"):  # Converting 16 bits directly would clip them at 255.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    return picture.convert("L" if grey else "RGB")


def _measured(images: np.ndarray) -> Preprocessing:
    """Normalisation from the images themselves, and no flips: they may change an unknown label."""
    counts = np.zeros((images.shape[3], 256))
    for block in np.array_split(images, 1 + images.size // 2**24):
        counts += [np.bincount(plane.ravel(), minlength=256) for plane in np.moveaxis(block, 3, 0)]
    shares, levels = counts / counts[0].sum(), np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt(np.maximum(shares @ levels**2 - mean**2, 1 / 255**2))
    rounded_mean, rounded_std = (tuple(values.round(6).tolist()) for values in (mean, std))
    return Preprocessing(rounded_mean, rounded_std, min(images.shape[1:3]) // 8, flip=False)
