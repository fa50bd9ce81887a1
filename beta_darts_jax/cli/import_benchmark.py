import dataclasses
from pathlib import Path

import tyro

from beta_darts_jax.benchmarks.table import imported_path
from beta_darts_jax.genotypes.nasbench201 import CELL_COUNT


@dataclasses.dataclass(frozen=True)
class ImportBenchmark:
    """Add NAS-Bench-201's test accuracies to all later results."""

    file: tyro.conf.Positional[Path]
    """An official .pth file, a NATS-tss file, folder or .tar, or a CSV."""

    def run(self) -> str:
        from beta_darts_jax.benchmarks.importing import import_benchmark

        count = import_benchmark(self.file)
        return (
            f"Imported test accuracies of {count:,} of {CELL_COUNT:,} cells into {imported_path()}."
        )
