import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

import beta_darts_jax as bd


def init_for(supernet):
    return bd.bilevel_search(supernet, optax.sgd(0.1), optax.sgd(0.1)).init


def test_the_supernet_has_the_published_size(form):
    init = init_for(bd.NasBench201(form=form))
    state = jax.eval_shape(init, jax.random.key(0), np.zeros((2, 32, 32, 3)))
    assert sum(leaf.size for leaf in jax.tree.leaves(state.weights)) == 1_686_106
    assert state.alpha["cell"].shape == (6, 5)


def test_initial_weights_are_pytorchs_and_differ_between_cells():
    state = init_for(bd.NasBench201(channels=8, layers=2))(
        jax.random.key(0), np.zeros((2, 8, 8, 3))
    )
    scaled = []
    for path, kernel in flatten_dict(jax.device_get(state.weights)).items():
        if path[-1] == "kernel":
            for one in kernel if path[0].startswith("stage") else [kernel]:
                scaled.append(one.ravel() * np.sqrt(one[..., 0].size))
    assert all(0.85 < np.abs(values).max() <= 1 + 1e-6 for values in scaled)
    assert np.concatenate(scaled).var() == pytest.approx(1 / 3, rel=0.02)
    assert len({values[0] for values in scaled}) == len(scaled)
    assert 5e-4 < state.alpha["cell"].std() < 2e-3


def test_sides_must_be_multiples_of_four():
    with pytest.raises(bd.UserError, match=r"\(2, 30, 30, 3\)"):
        init_for(bd.NasBench201())(jax.random.key(0), np.zeros((2, 30, 30, 3)))


def test_raw_pixels_are_refused():
    with pytest.raises(bd.UserError, match="uint8"):
        init_for(bd.NasBench201())(jax.random.key(0), np.zeros((2, 8, 8, 3), np.uint8))
