"""Each run's curves as TensorBoard scalars."""

import re
from pathlib import Path

import numpy as np

from beta_darts_jax.errors import UserError
from beta_darts_jax.reports.cells import cell_of
from beta_darts_jax.reports.comparison import Comparison
from beta_darts_jax.reports.diagnostics import mean_diagnostics

_SUFFIX = ".beta-darts"


def write_scalars(comparison: Comparison, folder: Path) -> None:
    """Replaces the events that an earlier report wrote there. Per-edge curves are averaged."""
    try:
        from tensorboardX import SummaryWriter
    except ImportError as error:
        raise UserError("TensorBoard scalars need `pip install tensorboardX`.") from error
    for old in folder.glob(f"*/seed-*/events.out.tfevents.*{_SUFFIX}"):
        old.unlink()
    group = "benchmark" if comparison.table else "millions"
    for number, (label, variant) in enumerate(comparison.variants.items(), 1):
        name = f"{number}-" + re.sub(r"[^\w+=.-]+", "_", label)[:60]
        for run in (run for run in variant.search.runs if run.history):
            curves = mean_diagnostics(run)
            rows = [comparison.measures(cell_of(run, e.genotype)) for e in run.history]
            curves |= {f"{group}/{c}": np.array([r[c] for r in rows], float) for c in rows[0]}
            path = str((folder / name / f"seed-{run.seed}").resolve())
            with SummaryWriter(path, filename_suffix=_SUFFIX) as writer:
                for tag, curve in curves.items():
                    for index in np.flatnonzero(np.isfinite(curve)):
                        writer.add_scalar(tag, curve[index], index + 1)
