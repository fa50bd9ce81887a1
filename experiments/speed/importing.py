"""Times `import-benchmark` and `lookup` on a generated NAS-Bench-101 file; prints a table."""

import base64
import hashlib
import itertools
import json
import os
import random
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tyro

from beta_darts_jax.benchmarks.nasbench101 import CELL_COUNTS
from beta_darts_jax.formats.tfrecord import masked_crc
from beta_darts_jax.genotypes.nasbench101 import OPERATIONS, PARENT_COUNTS, Cell


def main(share: float = 1.0, full: bool = False, folder: Path | None = None) -> None:
    """Generate a file with the official one's layout, and import it. Keep the machine idle.

    Args:
        share: Of the official file's 423,624 graphs.
        full: Add the 4, 12 and 36 epochs of nasbench_full.tfrecord.
        folder: Where the temporary file goes.
    """
    with tempfile.TemporaryDirectory(dir=folder) as home:
        path, count = Path(home) / "nasbench.tfrecord", round(share * CELL_COUNTS[0])
        with path.open("wb") as file:
            for epochs in (4, 12, 36, 108) if full else (108,):
                file.writelines(frames(count, epochs))
        print(f"{count:,} graphs in {path.stat().st_size / 1e6:,.0f} MB\n")
        print("| Command | Seconds | CPU seconds | Peak MB |\n| --- | ---: | ---: | ---: |")
        first = next(graphs())[0]
        for arguments in (["import-benchmark", str(path)], ["lookup", first]):
            print(f"| `{arguments[0]}` | {measure(arguments, home)} |")


def graphs() -> Iterator[tuple[str, str, str]]:
    """Hash, adjacency and ops. Only the first hash is real; the others need only to differ."""
    choices = (itertools.combinations(range(n), k) for n, k in enumerate(PARENT_COUNTS[3], 1))
    wirings = {Cell.of(wiring, OPERATIONS[:1] * 5) for wiring in itertools.product(*choices)}
    largest = sorted((cell for cell in wirings if len(cell.operations) == 5), key=str)
    matrices = ["".join(map(str, itertools.chain(*cell.matrix))) for cell in largest]
    pairs = itertools.product(matrices, itertools.product(OPERATIONS, repeat=5))
    for number, (matrix, names) in enumerate(itertools.cycle(pairs)):
        digest = hashlib.md5(str(number).encode()).hexdigest() if number else largest[0].hash
        yield digest, matrix, ",".join(["input", *names, "output"])


def frames(count: int, epochs: int) -> Iterator[bytes]:
    """A pass over all graphs for each repeat, the order that takes the most memory to read."""
    rng = random.Random(0)
    for _ in range(3):
        for digest, matrix, names in itertools.islice(graphs(), count):
            values = epochs, rng.uniform(500, 5000), 1, rng.uniform(0.8, 1), rng.uniform(0.8, 1)
            fields = b"".join(struct.pack("<Bd", 8 * n + 1, v) for n, v in enumerate(values, 1))
            metrics = (bytes([10, len(fields)]) + fields) * 3 + b"\x10\xc0\x96\xb1\x02"
            encoded = base64.encodebytes(metrics + struct.pack("<Bd", 25, values[1])).decode()
            payload = json.dumps([digest, epochs, matrix, names, encoded]).encode()
            for part in (struct.pack("<Q", len(payload)), payload):
                yield part + masked_crc(part)


def measure(arguments: list[str], home: str) -> str:
    command, start = [sys.executable, "-m", "beta_darts_jax", *arguments], time.perf_counter()
    environment = os.environ | {"BETA_DARTS_HOME": home}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed.")
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{seconds:.2f} | {cpu:.2f} | {peak / 1e6:.0f}"


if __name__ == "__main__":
    tyro.cli(main)
