"""Times the streaming loader beside a plain Pillow loop, and prints a Markdown table."""

import concurrent.futures
import io
import itertools
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tyro
from PIL import Image
from run import show

from beta_darts_jax.data.catalogues import Catalogue, open_catalogue
from beta_darts_jax.data.crops import random_box
from beta_darts_jax.data.streaming import Batch, stream_batches

SIDE, WARM_UP_BATCHES = 224, 3
Loader = Callable[[Catalogue, int], Iterator[Batch]]


def main(
    folder: Path | None = None, batch_size: int = 128, batches: tuple[int, ...] = (20, 80)
) -> None:
    """Time ImageNet's random resized crop to 224 pixels. Keep the machine otherwise idle.

    Args:
        folder: Holds train/CLASS/FILE. By default, generated JPEGs of ImageNet's usual size.
        batch_size: Images in a batch.
        batches: Stream lengths. Equal peaks show that memory does not grow with the length.
    """
    loaders = {"stream_batches": streamed, "Plain Pillow loop": plain}
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        concurrent.futures.ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh,
    ):
        root = folder or generate(Path(scratch))
        show(
            f"Loading {folder or 'generated JPEGs'} on {os.cpu_count()} cores",
            ["Loader", "Images", "Images per second", "Peak memory, GB"],
            (
                [name, n * batch_size, *fresh.submit(measure, loader, root, batch_size, n).result()]
                for n in batches
                for name, loader in loaders.items()
            ),
        )


def streamed(train: Catalogue, batch_size: int) -> Iterator[Batch]:
    return stream_batches(
        train, train, seed=0, batch_size=batch_size, epochs=10**6, side=SIDE, resized_crop=True
    )


def plain(train: Catalogue, batch_size: int) -> Iterator[Batch]:
    """Open, convert, crop, resize and stack, on one thread."""
    rng = np.random.default_rng(0)
    while True:
        images, labels = [], []
        for index in rng.integers(len(train), size=batch_size):
            _, content, label = train.example(index)
            picture = Image.open(io.BytesIO(content)).convert("RGB")
            picture = picture.crop(random_box(rng, *picture.size))
            images.append(np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR)))
            labels.append(label)
        yield np.stack(images), np.array(labels, np.int32)


def measure(loader: Loader, root: Path, batch_size: int, count: int) -> tuple[int, float]:
    """Images per second, and this process's peak memory in gigabytes."""
    batches = loader(open_catalogue("imagenet", root, "train"), batch_size)
    for _ in range(WARM_UP_BATCHES):
        next(batches)
    began = time.perf_counter()
    images = sum(int((labels >= 0).sum()) for _, labels in itertools.islice(batches, count))
    rate = round(images / (time.perf_counter() - began))
    unit = 1 if sys.platform == "darwin" else 1024
    return rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def generate(root: Path) -> Path:
    """Writes 512 JPEGs of 500×375 pixels and about 110 kB."""
    rng = np.random.default_rng(0)
    for number in range(512):
        path = root / "train" / str(number % 8) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(256, size=(150, 200, 3), dtype=np.uint8))
        coarse.resize((500, 375)).save(path, quality=90)
    return root


if __name__ == "__main__":
    tyro.cli(main)
