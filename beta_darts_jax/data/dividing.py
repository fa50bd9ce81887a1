"""Divides images in two, with each class in proportion and each group on one side."""

import numpy as np


def units_of(contents: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """A number for each image, shared by those that a group or identical pixels tie together.

    It is the least of their `contents`, so it depends on neither names nor order.
    """
    if groups is None:
        return contents
    from scipy.sparse import coo_array, csgraph

    ends = contents, contents.max() + 1 + groups
    links = coo_array((np.ones(len(groups), bool), ends), shape=(ends[1].max() + 1,) * 2)
    count, components = csgraph.connected_components(links, directed=False)
    least = np.full(count, contents.max())
    np.minimum.at(least, components[contents], contents)
    return least[components[contents]]


def set_aside(labels: np.ndarray, units: np.ndarray, share: float) -> np.ndarray:
    """Marks whole units that hold about `share` of each class, and never all of a class.

    Units are taken in the order of their numbers while that brings the classes' shares closer.
    A class that is then missing gets its smallest unit, if that can be spared.
    """
    totals = np.bincount(labels).tolist()
    units = np.unique(units, return_inverse=True)[1]
    cells, counts = np.unique(units * len(totals) + labels, return_counts=True)
    owners, classes = np.divmod(cells, len(totals))
    starts = np.searchsorted(owners, np.arange(units.max() + 2)).tolist()
    pairs = list(zip(classes.tolist(), counts.tolist(), strict=True))
    held, taken = [0] * len(totals), np.zeros(units.max() + 1, bool)

    def take(unit: int) -> None:
        members = pairs[starts[unit] : starts[unit + 1]]
        if all(held[label] + count < totals[label] for label, count in members):
            taken[unit] = True
            for label, count in members:
                held[label] += count

    for unit in range(len(taken)):
        gain = 0.0  # In the sum of the squared errors of the classes' shares.
        for label, count in pairs[starts[unit] : starts[unit + 1]]:
            gain += count * (2 * (share * totals[label] - held[label]) - count) / totals[label] ** 2
        if gain > 0:
            take(unit)

    candidates = np.unique(owners[np.equal(held, 0)[classes]])
    for unit in candidates[np.argsort(np.bincount(units)[candidates], kind="stable")].tolist():
        if any(not held[label] for label, _ in pairs[starts[unit] : starts[unit + 1]]):
            take(unit)
    return taken[units]
