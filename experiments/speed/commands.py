"""Times each command, with nothing cached and again, by phase; prints a Markdown table."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tyro
from phases import MARKS, OTHER
from PIL import Image
from run import show

from beta_darts_jax import load_images

_TOY = "--channels 2 --layers 1 --image-size 8 --batch-size 16 --data-fraction 0.0016"
_ODD = "--channels 7 --layers 2 --image-size 28 --batch-size 17 --epochs 2"
COMMANDS = {
    "readme": "search --data-fraction 0.01 --stop 3",
    "paper": "search --data-fraction 0.01",
    "odd": f"search {_ODD}",
    "large": "search --channels 12 --layers 1 --image-size 96 --batch-size 256 --epochs 2",
    "cnas": f"search {_ODD} --method cnas --epochs 10",
    "toy": f"search {_TOY} --epochs 100",
    "16-seeds": f"search {_TOY} --epochs 100 --seeds {' '.join(map(str, range(16)))}",
    "1000-epochs": f"search {_TOY} --epochs 1000",
    "200-runs": f"compare {_TOY} --epochs 10 --methods darts beta-darts++ --no-control "
    f"--seeds {' '.join(map(str, range(100)))}",
    "train": "train 9930 --channels 7 --layers 2 --batch-size 17 --epochs 2",
    "report-toy": "report toy",
    "report-1000-epochs": "report 1000-epochs",
    "report-200-runs": "report 200-runs",
    "export-onnx": "export train --format onnx",
    "export-stablehlo": "export train --format stablehlo",
    "predict-1": "predict train images/0.png",
    "predict-1000": f"predict train {' '.join(f'images/{n}.png' for n in range(1000))}",
    "data": "data images.npz",
    "lookup": "lookup 9930",
    "count": "count darts",
    "help": "--help",
}
"""One that writes does so to its own name, where later ones read."""
_WRITERS = "search", "compare", "train", "export"


def main(only: tuple[str, ...] = tuple(COMMANDS)) -> None:
    """Time each command, cold and warm. Keep the machine otherwise idle.

    Args:
        only: Which of them. One that reads another's folder needs that one first.
    """
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        write_images(root)
        rows = (row for name in only for row in cold_and_warm(name, root))
        show("Seconds for each command", ["Command", "Cache", "All", *MARKS, OTHER], rows)


def write_images(root: Path) -> None:
    sample = load_images()
    (root / "images").mkdir()
    np.savez(root / "images.npz", images=sample.images, labels=sample.labels)
    for number, pixels in enumerate(sample.images):
        Image.fromarray(pixels).save(root / "images" / f"{number}.png")


def cold_and_warm(name: str, root: Path) -> Iterator[list[object]]:
    arguments = COMMANDS[name].split()
    arguments += ["--out", name] * (arguments[0] in _WRITERS)
    with tempfile.TemporaryDirectory() as home:
        for cache in ("cold", "warm"):
            shutil.rmtree(root / name, ignore_errors=True)
            if (root / name).is_file():
                (root / name).unlink()
            yield [name, cache, *measure(arguments, root, Path(home))]


def measure(arguments: list[str], root: Path, home: Path) -> list[float]:
    """All the seconds, those of each phase, and the rest, with Python's own start and end."""
    record, began = home / "phases.json", time.perf_counter()
    finished = subprocess.run(
        [sys.executable, Path(__file__).resolve().with_name("phases.py"), record, *arguments],
        cwd=root,
        env=os.environ | {"BETA_DARTS_HOME": str(home)},
        capture_output=True,
        text=True,
    )
    total = time.perf_counter() - began
    if finished.returncode:
        sys.exit(finished.stderr)
    seconds = json.loads(record.read_text())
    phases = [seconds.get(name, 0.0) for name in MARKS]
    return [total, *phases, total - sum(phases)]


if __name__ == "__main__":
    tyro.cli(main)
