import dataclasses
from pathlib import Path

import tyro


@dataclasses.dataclass(frozen=True)
class ImportBenchmark:
    """Add NAS-Bench-101's results, or NAS-Bench-201's test accuracies, to all later results."""

    file: tyro.conf.Positional[Path]
    """An official .tfrecord or .pth file, a NATS-tss file, folder or .tar, or a CSV."""

    def run(self) -> str:
        from beta_darts_jax.benchmarks.importing import import_file

        return str(import_file(self.file.expanduser()))
