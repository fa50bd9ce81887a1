"""Times the loading of a folder of small PNGs, the first time and again, as a Markdown table."""

import concurrent.futures
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tyro
from PIL import Image
from run import show

from beta_darts_jax import load_images
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.runs.plan import Plan


def main(counts: tuple[int, ...] = (50_000, 500_000), scratch: Path | None = None) -> None:
    """Time all that a search does before it compiles. Keep the machine otherwise idle.

    Args:
        counts: Numbers of images. Each takes about 7 kB of disk, with its place in the cache.
        scratch: Where to put them for the time. By default, the system's temporary folder.
    """
    header = ["Images", "Load", "Seconds", "CPU seconds", "Peak memory, GB"]
    rows = (row for count in counts for row in measure_twice(count, scratch))
    show(f"Loading 32×32 PNGs on {os.cpu_count()} cores", header, rows)


def measure_twice(count: int, scratch: Path | None) -> Iterator[list[object]]:
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory(dir=scratch) as root,
        concurrent.futures.ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh,
    ):
        generate(Path(root, "images"), count)
        for load in ("first", "again"):
            yield [f"{count:,}", load, *fresh.submit(measure, Path(root)).result()]


def measure(root: Path) -> tuple[float, float, float]:
    """Wall and CPU seconds, and this process's peak memory in gigabytes."""
    os.environ["BETA_DARTS_HOME"] = str(root / "cache")
    wall, cpu = time.perf_counter(), time.process_time()
    Plan.of(SearchConfig(data=str(root / "images"), out=root / "search"))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    unit = 1 if sys.platform == "darwin" else 1024
    return wall, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def generate(root: Path, count: int) -> None:
    """The bundled photos, each made unique by its number in its first pixel."""
    sample = load_images()
    for label in range(sample.classes):
        (root / str(label)).mkdir(parents=True)
    for number in range(count):
        pixels = sample.images[number % sample.count].copy()
        pixels[0, 0] = np.frombuffer(number.to_bytes(3), np.uint8)
        path = root / str(sample.labels[number % sample.count]) / f"{number}.png"
        Image.fromarray(pixels).save(path, compress_level=1)


if __name__ == "__main__":
    tyro.cli(main)
