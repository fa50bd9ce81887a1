import math

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.records.folders import SearchFolder


def test_diagnostics_match_their_closed_forms(write_search, tmp_path):
    """In epoch e, each row of α is e on one of its six options and 0 on the others."""
    folder = write_search(tmp_path / "search", "darts", [["333333", "014235"]])
    found = bd.diagnostics(SearchFolder(folder).run(0).read())

    for index, peak in enumerate([1, 2]):
        high, low = math.exp(peak) / (math.exp(peak) + 5), 1 / (math.exp(peak) + 5)
        assert found["alpha_mean"][index] == pytest.approx([peak / 6] * 6)
        assert found["alpha_std"][index] == pytest.approx([peak / math.sqrt(6)] * 6)
        assert found["beta_norm"][index] == pytest.approx([math.sqrt(high**2 + 5 * low**2)] * 6)
        assert found["total_beta_std"][index] == pytest.approx(math.sqrt(6) * (high - low))
    assert found["alpha_median"].tolist() == [[0] * 6] * 2
    assert found["parameter_free"].tolist() == [0, 3]
    assert found["train_loss"].tolist() == [1, 0.5] and np.isnan(found["hessian_eigenvalue"]).all()
