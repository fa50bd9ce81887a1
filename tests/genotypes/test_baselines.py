import collections
import random

import numpy as np
import pytest
from scipy import stats

from beta_darts_jax.genotypes.baselines import baselines_for
from beta_darts_jax.genotypes.nasbench201 import Cell, all_cells
from beta_darts_jax.genotypes.spaces import parse_genotype


def has_path(cell):
    a, b, c, d, e, f = (each != "none" for each in cell.operations)
    return d or (a and e) or (b and f) or (a and c and f)


@pytest.mark.parametrize("name", ["9930", "DARTS_V2", "NoisyDARTS-A"])
def test_baselines_are_different_fixed_and_as_deep_as_the_cell(name):
    found = parse_genotype(name)
    baselines = baselines_for(found, 5)
    assert len(set(baselines.values())) == 7
    assert list(baselines.items())[:4] == list(baselines_for(baselines["resnet"], 2).items())
    assert all(each.endswith("3x3") for each in baselines["all-3x3"].operations)
    for each in baselines.values():
        assert parse_genotype(str(each)) == each and len(each.operations) == len(found.operations)


def test_random_cells_are_uniform_over_the_connected_ones():
    assert all(cell.is_connected == has_path(cell) for cell in all_cells())
    rng, like = random.Random(0), Cell.parse("0")
    drawn = [like.drawn(rng) for _ in range(5000)]
    assert all(map(has_path, drawn))
    seen, whole = (
        collections.Counter(cell.operations[3:5] for cell in cells)
        for cells in (drawn, filter(has_path, all_cells()))
    )
    expected = np.array(list(whole.values())) * len(drawn) / whole.total()
    assert stats.chisquare([seen[each] for each in whole], expected).pvalue > 0.01


def test_a_random_darts_cell_is_one_that_a_search_could_derive():
    for each in baselines_for(parse_genotype("DARTS_V2"), 20).values():
        sources = np.reshape([source for _, source in each.normal + each.reduce], (-1, 2))
        assert "none" not in each.operations and (sources[:, 0] != sources[:, 1]).all()
