"""What the history of α shows. All of it is computed after the search, from the run folder."""

import numpy as np

from beta_darts_jax.records.results import RunResult
from beta_darts_jax.reports.cells import parameter_free_edges, primary_groups

_RECORDED = (
    *("train_loss", "train_accuracy", "valid_loss", "valid_accuracy", "gradient_norm"),
    *("weight_lr", "strength", "determined", "supernet_accuracy", "hessian_eigenvalue"),
)


def diagnostics(run: RunResult) -> dict[str, np.ndarray]:
    """Curves with one entry for each epoch, which is NaN where nothing was measured.

    `alpha_mean`, `alpha_median`, `alpha_std` (Ye et al., 2023, Fig. 4) and `beta_norm` (Eq. 15)
    are [epochs, edges]. `total_beta_std` (Fig. 3), `parameter_free` (edges of the main cell) and
    the numbers of the history are [epochs].
    """
    edges = alpha_by_edge(run)
    alphas, betas = list(edges.values()), [softmax(alpha) for alpha in edges.values()]
    free = [parameter_free_edges(run, epoch.genotype) for epoch in run.history]
    return {
        "alpha_mean": np.transpose([alpha.mean(1) for alpha in alphas]),
        "alpha_median": np.transpose([np.median(alpha, 1) for alpha in alphas]),
        "alpha_std": np.transpose([alpha.std(1, ddof=1) for alpha in alphas]),
        "beta_norm": np.transpose([np.linalg.norm(beta, axis=1) for beta in betas]),
        "total_beta_std": np.sum([beta.std(1, ddof=1) for beta in betas], 0),
        "parameter_free": np.array(free, int),
    } | {name: np.array([vars(e)[name] for e in run.history], float) for name in _RECORDED}


def alpha_by_edge(run: RunResult) -> dict[str, np.ndarray]:
    """[epochs, options] for each row of the primary groups."""
    edges: dict[str, np.ndarray] = {}
    for group in primary_groups(run):
        shape = run.epochs, len(group.rows), len(group.options)
        alpha = np.reshape([epoch.alpha[group.name] for epoch in run.history], shape)
        edges |= {f"{group.name} {row}": alpha[:, index] for index, row in enumerate(group.rows)}
    return edges


def softmax(alpha: np.ndarray) -> np.ndarray:
    return np.exp(alpha - np.logaddexp.reduce(alpha, axis=-1, keepdims=True))
