import csv
import gzip
import itertools
import json
from importlib import resources

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.records.comparisons import find_listing

CELLS = ["".join(digits) for digits in itertools.product("01234", repeat=6)]
with gzip.open(resources.files("beta_darts_jax.benchmarks") / "nasbench201.csv.gz", "rt") as file:
    VALID = dict(
        zip(CELLS, (float(row["cifar10_valid"]) for row in csv.DictReader(file)), strict=True)
    )
BASE = [VALID[cell] for cell in ("333133", "333333", "333133", "333132")]
RIVAL = [VALID[cell] for cell in ("111111", "111111", "333111")]


def read(folder):
    return bd.Comparison.of(folder, find_listing(folder))


def test_means_pairs_collapses_and_counts_leave_out_a_diverged_seed(compared):
    base, rival, *_ = json.loads(json.dumps(read(compared).to_json(), allow_nan=False))["variants"]
    expected = {"mean": np.mean(BASE), "std": np.std(BASE, ddof=1)}
    assert base["accuracy"]["cifar10_valid"] == pytest.approx(expected)
    assert rival["difference"]["pairs"] == 3 and base["difference"] is None
    assert rival["difference"]["mean"] == pytest.approx(np.mean(RIVAL) - np.mean(BASE[:3]))
    assert (base["collapse_rate"], rival["collapse_rate"]) == (0, pytest.approx(2 / 3))
    assert list(base["cells"].values()) == [2, 1, 1]
    assert [run["status"] for run in rival["runs"]] == ["finished"] * 3 + ["diverged"]


def test_controls(compared):
    def same_size(cell):
        size = cell.count("2"), cell.count("3")
        return np.mean(
            [VALID[each] for each in CELLS if (each.count("2"), each.count("3")) == size]
        )

    expected = {
        "random_cell": np.mean(list(VALID.values())),
        "same_size": np.mean([same_size(cell) for cell in ("111111", "111111", "333111")]),
        "all_conv_3x3": VALID["333333"],
        "shuffled_labels": np.mean([VALID[cell] for cell in ("222222", "232323", "303030")]),
    }
    found = {
        name: np.mean(RIVAL) - each.mean for name, each in read(compared).controls("rival").items()
    }
    assert found == pytest.approx(expected)


def test_a_cell_outside_the_benchmark_gives_no_mean_and_the_output_says_so(compared):
    comparison = read(compared)
    label, own = list(comparison.variants.items())[-1]
    assert own.accuracy("cifar10_valid") is None and comparison.difference(label) is None
    assert set(comparison.controls(label).values()) == {None}
    assert "1 of 2 cells use an operation of your own" in str(comparison)


def test_searches_and_single_runs_need_no_listing(compared):
    (compared / "comparison.json").unlink()
    variants = read(compared).variants
    assert list(variants) == ["beta-darts++", "darts (b)", "darts (c)", "own"]
    assert [each.baseline for each in variants.values()] == [None] + ["beta-darts++"] * 3
    assert len(read(compared / "b").variants["darts"].search.runs) == 4
    moved = (compared / "b" / "seed-2").rename(compared / "renamed")
    assert read(moved).variants["darts"].accuracies("cifar10_valid") == {2: RIVAL[2]}
