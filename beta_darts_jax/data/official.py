"""CIFAR-10, CIFAR-100 and ImageNet16-120 from their official files, in the original order."""

import dataclasses
import os
import re
from pathlib import Path

import numpy as np

from beta_darts_jax.config.home import home
from beta_darts_jax.data.download import Download, fetch
from beta_darts_jax.data.image_set import ImageSet, Preprocessing, Split
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats import archives, pickles

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")


@dataclasses.dataclass(frozen=True)
class OfficialSet:
    """Where a data set's files are and what they must hold."""

    name: str
    files: dict[Split, tuple[str, ...]]
    """The pickles of the Python layout; the binary layout adds `.bin` to each name."""
    counts: dict[Split, int]
    entry_pattern: str
    """How the lower-case name of its folder or archive starts."""
    classes: int
    preprocessing: Preprocessing
    download: Download | None = None
    side: int = 32
    label_key: str = "labels"
    label_bytes: int = 1
    """The bytes before the pixels of a binary record; the last is the label."""
    stored_labels: range | None = None
    """The labels in the files, if the set is only the first `classes` of them."""


CIFAR10 = OfficialSet(
    "cifar10",
    {"train": tuple(f"data_batch_{n}" for n in range(1, 6)), "test": ("test_batch",)},
    {"train": 50_000, "test": 10_000},
    r"cifar[-_]?10(?!0)",
    10,
    Preprocessing(
        (0.49139968, 0.48215827, 0.44653124), (0.24703233, 0.24348505, 0.26158768), 4, True
    ),
    Download(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    ),
)
CIFAR100 = OfficialSet(
    "cifar100",
    {"train": ("train",), "test": ("test",)},
    {"train": 50_000, "test": 10_000},
    r"cifar[-_]?100",
    100,
    Preprocessing((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762), 4, True),
    Download(
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
    ),
    label_key="fine_labels",
    label_bytes=2,
)
IMAGENET16 = OfficialSet(
    "imagenet16-120",
    {"train": tuple(f"train_data_batch_{n}" for n in range(1, 11)), "test": ("val_data",)},
    {"train": 151_700, "test": 6_000},
    r"imagenet[-_]?16",
    120,
    Preprocessing(
        (122.68 / 255, 116.66 / 255, 104.01 / 255), (63.22 / 255, 61.26 / 255, 65.09 / 255), 2, True
    ),
    side=16,
    stored_labels=range(1, 1001),
)
OFFICIAL = {spec.name: spec for spec in (CIFAR10, CIFAR100, IMAGENET16)}


def read_official(spec: OfficialSet, location: Path | None, split: Split) -> ImageSet:
    """Reads `location`: an archive, the unpacked folder, or the folder that holds either."""
    location = location or home() / "datasets"
    stems = spec.files[split]
    wanted = {*stems, *(f"{stem}.bin" for stem in stems)}
    parts: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    sources = _sources(spec, location, wanted) or [_download(spec, location)]
    for source in sources:
        parts = {
            name.removesuffix(".bin"): _parse(spec, split, source / name, content)
            for name, content in archives.members(source, wanted.__contains__)
        }
        if len(parts) == len(stems):
            break
    else:
        missing = ", ".join(stem for stem in stems if stem not in parts)
        raise UserError(f"{source} lacks {missing} of {spec.name}; get a complete copy.")

    rows, labels = (np.concatenate(arrays) for arrays in zip(*map(parts.get, stems), strict=True))
    if len(labels) != spec.counts[split]:
        raise UserError(
            f"{source} holds {len(labels):,} {split} images, but {spec.name} has "
            f"{spec.counts[split]:,}; get a complete copy."
        )
    planes = rows.reshape(-1, 3, spec.side, spec.side)
    images = np.stack([planes[:, channel] for channel in range(3)], axis=-1)
    return ImageSet(spec.name, images, labels.astype(np.int32), spec.classes, spec.preprocessing)


def _sources(spec: OfficialSet, location: Path, wanted: set[str]) -> list[Path]:
    """The places that may hold the set, unpacked folders first."""
    if not location.is_dir():
        return [location] if location.exists() else []
    here = [location] if any((location / name).is_file() for name in wanted) else []
    entries = sorted(e for e in location.iterdir() if re.match(spec.entry_pattern, e.name.lower()))
    below = [place for e in entries if e.is_dir() for place in _sources(spec, e, wanted)]
    return here + below + [e for e in entries if e.name.lower().endswith(_ARCHIVE_SUFFIXES)]


def _download(spec: OfficialSet, folder: Path) -> Path:
    if folder.name.lower().endswith(_ARCHIVE_SUFFIXES):
        raise UserError(f"{folder} does not exist; check --data-dir.")
    if spec.download is None:
        first, *_, last = spec.files["train"]
        raise UserError(
            f"{spec.name} is not in {folder} and cannot be downloaded automatically. Put {first} "
            f"to {last} from NAS-Bench-201's ImageNet16 there, or pass --data-dir."
        )
    return fetch(spec.download, folder)


def _parse(
    spec: OfficialSet, split: Split, path: Path, content: bytes
) -> tuple[np.ndarray, np.ndarray]:
    """One file's rows of pixels and their labels, counted from 0."""
    width = 3 * spec.side**2
    if path.suffix == ".bin":
        expected = spec.counts[split] // len(spec.files[split]) * (spec.label_bytes + width)
        if len(content) != expected:
            raise UserError(
                f"{path} has {len(content):,} bytes, not {expected:,}; get a complete copy."
            )
        records = np.frombuffer(content, np.uint8).reshape(-1, spec.label_bytes + width)
        rows, labels = records[:, spec.label_bytes :], records[:, spec.label_bytes - 1]
    else:
        with pickles.reading(path):
            batch = {os.fsdecode(k): v for k, v in pickles.loads(content, path).items()}
            rows, labels = np.asarray(batch["data"]), np.asarray(batch[spec.label_key], np.int64)

    stored = spec.stored_labels or range(spec.classes)
    if rows.dtype != np.uint8 or rows.shape != (*labels.shape, width) or labels.ndim != 1:
        raise UserError(
            f"{path} is not part of {spec.name}: it holds {rows.dtype} pixels of shape "
            f"{rows.shape} for {labels.size:,} labels, not {width} bytes for each."
        )
    if not np.isin(labels, stored).all():
        raise UserError(
            f"{path} is not part of {spec.name}: it has labels outside {stored[0]} to {stored[-1]}."
        )
    kept = labels < stored.start + spec.classes
    return (rows if kept.all() else rows[kept]), labels[kept] - stored.start
