"""Prepared tensorflow-datasets image classification sets, read without TensorFlow."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import example_parser, read_only_builder

from beta_darts_jax.data.decoding import Example, decode
from beta_darts_jax.data.image_set import (
    IMAGENET_PREPROCESSING,
    ImageSet,
    Preprocessing,
    Split,
    allocate,
    measure,
)
from beta_darts_jax.data.listing import TRAIN, Listing, Stock, check_count, file_stamp, split_of
from beta_darts_jax.data.official import OFFICIAL
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats import tfrecord
from beta_darts_jax.formats.damage import explained
from beta_darts_jax.progress import note, progress_bar

_STORED_NAMES = {"train": ("train",), "test": ("test", "val", "validation")}
"""What a data set may call each split, the preferred name first."""
_DEFAULT_SIDE = 32
_OPEN_SHARDS = 64
"""ImageNet has 1,024 shards, and a process may often open only that many files."""


class PreparedSplit:
    """Random access to one split of `name` (`set`, `set/config` or `set:version`)."""

    def __init__(self, name: str, folder: Path | None, split: Split, stored: str = "") -> None:
        """`stored` is the set's name for the split, if the usual ones should not be tried."""
        self.source = f"tfds:{name}"
        self._builder, self._split = _builder(name, folder), split
        info = self._builder.info
        image_key = _feature_key(self.source, info, tfds.features.Image)
        label_key = _feature_key(self.source, info, tfds.features.ClassLabel)
        image, label = info.features[image_key], info.features[label_key]
        if image.np_dtype not in (np.uint8, np.uint16):
            raise UserError(f"{self.source} has {image.np_dtype} pixels; use 8 or 16 bits.")
        if not label.num_classes:
            raise UserError(f"{self.source} declares no classes; give its ClassLabel their names.")
        self.classes, self.class_names = label.num_classes, tuple(label.names)
        self.channels = 1 if image.shape[2] == 1 else 3
        specs = info.features.get_serialized_info()
        self._keys = [key for key in (image_key, label_key, "id") if key in specs]
        self._parser = example_parser.ExampleParserNp({key: specs[key] for key in self._keys})

        wanted = (stored,) if stored else _STORED_NAMES[split]
        for files in (info.splits[key] for key in wanted if key in info.splits):
            self._shards = _Shards(files, info.file_format)
            if stored or self.has_labels:
                return
        raise UserError(
            f"{self.source} has no labelled {' or '.join(wanted)} split among its "
            f"{', '.join(info.splits)}; choose another set."
        )

    def __len__(self) -> int:
        return len(self._shards)

    def name(self, index: int) -> str:
        return self._shards.name(index)

    def read(self, index: int) -> tuple[Example, list[Any]]:
        """An example, and its `id` in a list that is empty if the set has none."""
        encoded, label, *identifier = self._fields(index)
        name = self.name(index)
        if not 0 <= label < self.classes:
            raise UserError(f"{name} has the label {label}, which is no class; label every image.")
        return Example(name, encoded, label), identifier

    @property
    def has_labels(self) -> bool:
        return bool(len(self) and self._fields(0)[1] >= 0)

    @property
    def paths(self) -> list[Path]:
        return self._shards.paths

    @property
    def listing(self) -> str:
        return self._shards.listing

    @property
    def is_official(self) -> bool:
        """Whether this is all of an official set, with the ids that restore its order."""
        official = OFFICIAL.get(self._builder.name)
        return bool(official and "id" in self._keys and len(self) == official.counts[self._split])

    @property
    def known_preprocessing(self) -> Preprocessing | None:
        if self._builder.name.startswith("imagenet2012"):
            return IMAGENET_PREPROCESSING
        return OFFICIAL[self._builder.name].preprocessing if self.is_official else None

    def _fields(self, index: int) -> list[Any]:
        with explained(f"Cannot read {self.name(index)}", "prepare the set again"):
            example = self._parser.parse_example(self._shards[index])
            return [np.asarray(example[key], object).item() for key in self._keys]


class _Shards:
    """The records of a split's files, as one sequence."""

    def __init__(self, split: Any, file_format: Any) -> None:
        self.paths = [Path(path) for path in split.filepaths]
        self._starts = [0, *itertools.accumulate(split.shard_lengths)]
        if missing := [path for path in self.paths if not path.is_file()]:
            raise UserError(f"{missing[0]} is missing; prepare the set again.")
        self.listing = repr((self._starts, [path.stat().st_size for path in self.paths]))
        self._reader: Callable[[Path], Callable[[int], bytes]]
        if file_format in (None, tfds.core.FileFormat.TFRECORD):
            self._reader = functools.cache(lambda path: tfrecord.Records(path).__getitem__)
        elif file_format == tfds.core.FileFormat.ARRAY_RECORD:
            self._reader = functools.lru_cache(_OPEN_SHARDS)(_array_record_reader)
        else:
            raise UserError(
                f"The {split.name} split is stored as {file_format.value}; prepare the set with "
                "--file_format=array_record or tfrecord."
            )

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> bytes:
        path, position = self._locate(index)
        return self._reader(path)(position)

    def name(self, index: int) -> str:
        path, position = self._locate(index)
        return f"example {position} of {path}"

    def _locate(self, index: int) -> tuple[Path, int]:
        shard = bisect.bisect_right(self._starts, index) - 1
        return self.paths[shard], index - self._starts[shard]


def _array_record_reader(path: Path) -> Callable[[int], bytes]:
    from array_record.python.array_record_module import ArrayRecordReader

    reader = ArrayRecordReader(str(path), "readahead_buffer_size:0", file_reader_buffer_size=2**15)
    return lambda position: reader.read([position])[0]


def read_tfds(name: str, folder: Path | None, split: Split, side: int | None) -> ImageSet:
    """Reads a split of an official set into memory, sorted by `id` where it has one."""
    prepared = PreparedSplit(name, folder, split)
    source, count = prepared.source, len(prepared)
    size = (side or _DEFAULT_SIDE,) * 2
    images = allocate(source, (count, *size, prepared.channels))
    labels, ids = np.empty(count, np.int32), []
    for index in progress_bar(f"Reading {source}", iterable=range(count), unit="image", delay=2):
        example, identifier = prepared.read(index)
        images[index], labels[index] = decode(example, images.shape[1:]), example.label
        ids += identifier
    if len(np.unique(labels)) < 2:
        raise UserError(f"The {split} split of {source} has only one class; choose another set.")

    order = sorted(range(count), key=ids.__getitem__) if ids else slice(None)
    preprocessing = dataclasses.replace(
        prepared.known_preprocessing or measure(images), padding=min(size) // 8
    )
    return ImageSet(
        source, images[order], labels[order], prepared.classes, preprocessing, prepared.is_official
    )


def list_tfds(name: str, folder: Path | None) -> Listing:
    """The labelled train, validation and test splits of a set that is not an official one."""
    source, stored, parts = f"tfds:{name}", _builder(name, folder).info.splits, {}
    for key in sorted(stored):
        split = split_of(key)
        part = PreparedSplit(name, folder, "train", key)
        if split is not None and split not in parts and part.has_labels:
            parts[split] = part
        else:
            note(f"Skipped the split {key} of {source} as unlabelled, or not train, val or test.")
    if TRAIN not in parts:
        raise UserError(f"{source} has no labelled train split; choose another set.")
    check_count(source, count := sum(map(len, parts.values())))
    splits = np.repeat(list(parts), list(map(len, parts.values())))
    places = np.concatenate([np.arange(len(part)) for part in parts.values()])

    def read(index: int) -> Example:
        return parts[splits[index]].read(int(places[index]))[0]

    def image_name(index: int) -> str:
        return parts[splits[index]].name(int(places[index]))

    names = parts[TRAIN].class_names
    if len(set(names)) < len(names):
        names = tuple(f"{number} {each}" for number, each in enumerate(names))
    indices = progress_bar(f"Listing {source}", iterable=range(count), unit="image", delay=2)
    labels = [names[read(index).label] for index in indices]
    files = {str(path.absolute()): path.stat() for part in parts.values() for path in part.paths}
    stamp = "".join(itertools.starmap(file_stamp, files.items()))
    stored_bytes = sum(facts.st_size for facts in files.values())
    stock = Stock(count, image_name, lambda index: read(index).content, stamp, stored_bytes)
    return Listing.of(source, stock, labels, splits, None, names)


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
