"""Small files with the names and layouts of those that the pages take for granted."""

import bz2
import pickle
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import beta_darts_jax as bd
from tests.benchmarks.test_importing import ACCURACIES, results
from tests.benchmarks.test_nasbench101_table import PAYLOADS, framed
from tests.docs.manual import write_extensions

CIFAR_COUNTS = {"train": 1000, "test": 500}
"""The bundled sample's, so that searches on either share their compilations."""


def write_stand_ins(home):
    """Into the working folder, and CIFAR-10 into the cache."""
    train, test = (bd.load_images(split=split) for split in CIFAR_COUNTS)
    write_cifar10(home / "datasets" / "cifar-10-batches-bin", train, test)
    np.savez("part.npz", images=train.images[:80], labels=train.labels[:80])
    write_breastmnist()

    for root in ("photos", "SOURCE", "ROOT/val"):
        write_classes(root, test.images[:80])
    write_classes("ROOT/train", train.images[:160])
    Path("scans").mkdir()
    for name, pixels in zip("ab", test.images, strict=False):
        Image.fromarray(pixels).save(f"scans/{name}.png")

    Path("my-genotype.txt").write_text(str(bd.parse_genotype("DARTS_V1")), "utf-8")
    write_extensions()
    write_benchmarks()


def write_cifar10(folder, train, test):
    def records(images):
        planes = images.images.transpose(0, 3, 1, 2).reshape(len(images.labels), -1)
        return np.c_[images.labels, planes].astype(np.uint8)

    folder.mkdir(parents=True)
    for number, part in enumerate(np.split(records(train), 5), 1):
        part.tofile(folder / f"data_batch_{number}.bin")
    records(test).tofile(folder / "test_batch.bin")


def write_breastmnist():
    """Grey noise of the toy size, of which the rarer class is darker."""
    rng, arrays = np.random.default_rng(0), {}
    for split, count in {"train": 64, "val": 16, "test": 24}.items():
        labels = (np.arange(count) % 4 > 0).astype(np.uint8)[:, None]
        images = rng.integers(0, 128, (count, 8, 8), np.uint8) + 100 * labels[..., None]
        arrays |= {f"{split}_images": images, f"{split}_labels": labels}
    np.savez("breastmnist.npz", **arrays)


def write_classes(root, images):
    for number, pixels in enumerate(images):
        folder = Path(root, f"class-{number % 10}")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.jpg")


def write_benchmarks():
    (folder := Path("NATS-tss-v1_0-3ffb9-simple")).mkdir()
    for index, cell in enumerate(ACCURACIES):
        record = pickle.dumps(results(cell, ["12", "200"]))
        (folder / f"{index:06}.pickle.pbz2").write_bytes(bz2.compress(record))
    shutil.make_archive(folder.name, "tar", base_dir=folder)
    Path("nasbench_only108.tfrecord").write_bytes(framed(*PAYLOADS))
