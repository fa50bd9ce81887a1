"""What a search in stages shows: its controller's reward and entropy, and each stage's cell."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from beta_darts_jax.records.results import Epoch, RunResult
from beta_darts_jax.reports.drawing import band, line_style, panels
from beta_darts_jax.reports.sheets import Sheet

_BOUNDARY = {"color": "grey", "linestyle": ":", "linewidth": 1}


def has_stages(run: RunResult) -> bool:
    return any(epoch.stage for epoch in run.history)


def stages_figure(runs: Sequence[RunResult]) -> Figure:
    """For the seeds of one search. The gaps are the warm-ups."""
    sampled, best = line_style(0), line_style(1) | {"linestyle": "none", "marker": "D"}
    legend = {"controller's samples": sampled, "stage's best cell": best, "new stage": _BOUNDARY}
    titles = ["reward: accuracy with shared weights (%)", "entropy (nats)"]
    figure, grid = panels(titles, legend, 2.0, len(titles), sharex=True)
    longest = max(runs, key=lambda run: run.epochs)
    for axes, name, scale in zip(grid, ("reward", "entropy"), (100, 1), strict=True):
        curves = [np.array([vars(e)[name] for e in run.history], float) for run in runs]
        band(axes, runs, [scale * curve for curve in curves], **sampled)
        for line in axes.lines:
            line.set(marker=".", markersize=4)  # A lone epoch between warm-ups draws no line.
        for epoch in _last_epochs(longest):
            if epoch.epoch < longest.epochs:
                axes.axvline(epoch.epoch + 0.5, **_BOUNDARY)
    ends = [(epoch.epoch, _percent(epoch)) for run in runs for epoch in _last_epochs(run)]
    grid[0].plot(*np.reshape(ends, (-1, 2)).T, markersize=4, **best)
    grid[0].set_xlim(0, longest.epochs + 1)
    return figure


def stages_sheet(runs: Sequence[RunResult]) -> Sheet:
    """One row for each stage that a seed has completed."""
    rows = [
        [str(run.seed), e.stage, _opened(e), e.epoch, _percent(e), e.genotype]
        for run in runs
        for e in _last_epochs(run)
    ]
    return Sheet(
        "The best cell of each stage",
        ["seed", "stage", "opens", "last epoch", "accuracy (%)", "genotype"],
        rows,
        "The accuracy is that with the shared weights on all of the controller's images, and is "
        "balanced on own data. It chose the cell, and is no estimate of what the cell reaches "
        "when it is trained alone.",
    )


def _last_epochs(run: RunResult) -> list[Epoch]:
    return [epoch for epoch in run.history if epoch.best_accuracy is not None]


def _percent(epoch: Epoch) -> float:
    return 100.0 * (epoch.best_accuracy or 0)


def _opened(epoch: Epoch) -> str:
    if epoch.open_nodes:
        return f"node {epoch.open_nodes}"
    operations = epoch.open_operations or []
    return operations[-1] if len(operations) == epoch.stage else "everything"
