import itertools
import json
import math

import pytest

from beta_darts_jax.cli.main import main
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.genotypes import nasbench101
from beta_darts_jax.genotypes.counting import space_size


def counts(space, **settings):
    return space_size(space, **settings).counts


def test_equation_c_gives_the_supplements_sizes():
    sizes = {1: 14_400, 2: 3_686_400, 3: 94_478_400, 4: 943_718_400, None: 241_591_910_400}
    for operations, size in sizes.items():
        assert counts("darts", operations=operations)["sampled_cells"] == size
    assert counts("darts", nodes=8, operations=5)["sampled_cells"] == 5_062_500_000_000
    for b, k in itertools.product((4, 9, 50), (1, 7, 1000)):
        pairs = counts("darts", nodes=b, operations=k)["sampled_pairs"]
        assert pairs == (k ** (2 * (b - 3)) * math.factorial(b - 2) ** 2) ** 2


def test_darts_derives_the_sampled_cells_with_ordered_sources_and_no_none():
    nodes = [list(itertools.product(range(n), range(3), repeat=2)) for n in (2, 3)]
    cells = list(itertools.product(*nodes))
    derived = sum(all(a < b and first and second for a, first, b, second in c) for c in cells)
    expected = [len(cells), len(cells) ** 2, derived, derived**2]
    assert list(counts("darts", nodes=5, operations=3).values()) == expected
    assert counts("darts")["derived_cells"] == 1_037_664_180


def test_nasbench201_has_an_operation_between_each_two_nodes():
    assert counts("nasbench201") == {"cells": 15_625}
    assert counts("nasbench201", nodes=5, operations=2) == {"cells": 1024}


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (1, [180, 14_580, 6_240, 3_702, 2_685]),
        (2, [360, 29_160, 16_632, 12_474, 7_773]),
        (3, [5_400, 1_312_200, 363_648, 135_900, 55_854]),
    ],
)
def test_the_1shot1_spaces_under_each_rule(number, expected):
    assert list(counts(f"nasbench1shot1-{number}").values()) == expected


def test_the_count_up_to_isomorphism_is_that_of_the_hashes():
    wirings = (itertools.combinations(range(n), k) for n, k in enumerate((1, 1, 2, 2, 3), 1))
    labellings = itertools.product(nasbench101.OPERATIONS[:2], repeat=4)
    cells = itertools.product(itertools.product(*wirings), labellings)
    hashes = {cell.hash for cell in set(itertools.starmap(nasbench101.Cell.of, cells))}
    assert counts("nasbench1shot1-2", operations=2)["distinct_cells"] == len(hashes)


def test_mobilenet_counts_choices_and_what_remains_without_skips():
    assert counts("mobilenet")["choices"] == 6**6 * 7**15
    stages = list(itertools.product("ab", "ab-", "ab-"))
    distinct = {"".join(stage).replace("-", "") for stage in stages}
    expected = {"choices": len(stages) ** 5 * 2, "distinct_networks": len(distinct) ** 5 * 2}
    assert counts("mobilenet", operations=3, layers=3) == expected


@pytest.mark.parametrize("space", SPACES)
def test_the_command_prints_the_largest_counts_exactly(space, capsys):
    largest = {"nodes": "50", "operations": "1000", "layers": "100"}
    options = [f"--{name}={largest[name]}" for name in space_size(space).settings]
    assert main(["count", space, *options, "--json"]) == main(["count", space, *options]) == 0
    as_json, _, *lines = capsys.readouterr().out.splitlines()
    for count, line in zip(json.loads(as_json)["counts"].values(), lines, strict=True):
        assert f": {count:,}" in line


def test_the_command_counts_the_darts_space_by_default(capsys):
    assert main(["count"]) == 0
    assert "Eq. C): 241,591,910,400 ≈ 2.4e11\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("dart", "did you mean darts"),
        ("--nodes 3", "nodes is 3"),
        ("--nodes 1000000000", "at most 50"),
        ("--operations 0", "operations is 0"),
        ("mobilenet --layers 101", "at most 100"),
        ("darts --layers 8", "depends only on operations and nodes"),
        ("nasbench1shot1-1 --nodes 7", "depends only on operations;"),
    ],
)
def test_mistakes_are_named(arguments, named, capsys):
    assert main(["count", *arguments.split()]) == 2
    assert named in capsys.readouterr().err
