import dataclasses

import numpy as np
import pytest

from beta_darts_jax import SearchConfig
from beta_darts_jax.genotypes import darts
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.genotypes.nasbench201 import OPERATIONS, PARAMETER_FREE, Cell
from beta_darts_jax.records.comparisons import Listed, Listing
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.records.results import Epoch, Firing, RunResult, Status

GROUP = ChoiceGroup("cell", tuple("abcdef"), (*OPERATIONS, "mine"), PARAMETER_FREE)
DATA = dict(name="cifar10", fingerprint="0", shape=[9, 8, 8, 3], weight_images=64, alpha_images=64)
START = {"device": "cpu", "devices": 1, "config": {}}


def made_epoch(number, genotype, alpha):
    names = "train_loss train_accuracy valid_loss valid_accuracy gradient_norm weight_lr strength"
    numbers = dict.fromkeys(names.split(), 1 / number)
    return Epoch(epoch=number, genotype=genotype, determined=1, alpha=alpha, **numbers)


def write_run(path, label, identity, seed, status, history, groups):
    first = Firing(1, history[0].genotype) if history else None
    folder, choices = SearchFolder(path).run(seed), list(map(dataclasses.asdict, groups))
    folder.begin(
        identity, {"kind": "search", "label": label, "seed": seed, "choices": choices}, START
    )
    folder.write(RunResult(seed, status, {1: first, 2: None, 3: None}, tuple(history), groups))


@pytest.fixture
def write_search():
    """Writes runs by hand. A run is a cell for each epoch, as digits that index the options."""

    def write(path, label, runs, statuses=None, data="cifar10"):
        path.mkdir(parents=True)
        identity = Identity(SearchConfig().resolved(1.0, 2.3).settings(), DATA | {"name": data})
        for seed, cells in enumerate(runs):
            history = tuple(epoch(number, cell) for number, cell in enumerate(cells, 1))
            status = (statuses or {}).get(seed, Status.FINISHED)
            write_run(path, label, identity, seed, status, history, (GROUP,))
        return path

    def epoch(number, digits):
        chosen = list(map(int, digits))
        genotype = str(Cell(tuple(GROUP.options[index] for index in chosen)))
        return made_epoch(number, genotype, {"cell": (number * np.eye(6)[chosen]).tolist()})

    return write


@pytest.fixture
def compared(write_search, tmp_path):
    """A baseline, a rival that collapses and diverges, a control, and a new operation."""
    good = [["222222", "333133"], ["333333"], ["222222", "333133"], ["222222", "333132"]]
    bad = [["333333", "111111"], ["333333", "111111"], ["333333", "333111"], []]
    write_search(tmp_path / "a", "beta-darts++", good, {1: Status.STOPPED})
    write_search(tmp_path / "b", "darts", bad, {3: Status.DIVERGED})
    write_search(tmp_path / "c", "darts", [["222222"], ["232323"], ["303030"], ["333300"]])
    write_search(tmp_path / "d", "own", [["533333"], ["333333"], ["333333"]], {2: Status.RUNNING})
    entries = (
        Listed("base", "a", control="shuffled"),
        Listed("rival", "b", baseline="base", control="shuffled"),
        Listed("shuffled", "c"),
        Listed("=<b>$\\own_", "d", baseline="base", control="shuffled"),
    )
    Listing(entries, "cifar10_valid", (0, 1, 2, 3)).write(tmp_path)
    return tmp_path


@pytest.fixture
def write_space_search():
    """Like `write_search`; a run is a genotype for each epoch, and α drifts at random."""

    def write(path, label, runs, space, groups, statuses=None):
        path.mkdir(parents=True)
        settings = SearchConfig().resolved(1.0, 2.3).settings() | {"space": space}
        for seed, genotypes in enumerate(runs):
            rng, history = np.random.default_rng(seed), []
            drift = {g.name: rng.normal(size=(len(g.rows), len(g.options))) for g in groups}
            for number, genotype in enumerate(genotypes, 1):
                alpha = {name: (each * number / 20).tolist() for name, each in drift.items()}
                history.append(made_epoch(number, str(genotype), alpha))
            status = (statuses or {}).get(seed, Status.FINISHED)
            write_run(path, label, Identity(settings, DATA), seed, status, history, groups)
        return path

    return write


@pytest.fixture
def write_darts_search(write_space_search):
    def write(path, label, runs, statuses=None, options=darts.OPERATIONS):
        rows = tuple(f"{target}←{source}" for target, source in darts.EDGES)
        groups = (
            ChoiceGroup("normal", rows, options, darts.PARAMETER_FREE),
            ChoiceGroup("reduce", rows, options, darts.PARAMETER_FREE),
            ChoiceGroup("edges", ("normal", "reduce"), ("0", "1", "2"), primary=False),
        )
        return write_space_search(path, label, runs, "darts", groups, statuses)

    return write


@pytest.fixture
def into_stages():
    """Rewrites a search as one of CNAS: no α, no criteria, and a stage for every two epochs."""

    def staged(epoch):
        stage, is_last = (epoch.epoch + 1) // 2, epoch.epoch % 2 == 0
        measured = dict.fromkeys(("reward", "entropy", "best_accuracy"), 0.25 if is_last else None)
        opened = list(OPERATIONS[:stage])
        return dataclasses.replace(epoch, stage=stage, open_operations=opened, **measured)

    def rewrite(path):
        for folder in SearchFolder(path).runs():
            run = folder.read()
            history = tuple(map(staged, run.history))
            folder.write(dataclasses.replace(run, criteria={}, history=history))
        return path

    return rewrite
