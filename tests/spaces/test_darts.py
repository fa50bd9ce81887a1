import functools
import math

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import beta_darts_jax as bd
from beta_darts_jax.choices import Mixture, Path, init_alpha, softmax_mixture
from beta_darts_jax.genotypes.darts import EDGES, OPERATIONS, Genotype
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.darts import MixedCell

KINDS = ("normal", "reduce")
MODE = Mode(True, np.ones(3))
KEY = jax.random.key(0)


def random_alpha(seed, supernet):
    rng = np.random.default_rng(seed)
    return {g.name: rng.normal(size=(len(g.rows), len(g.options))) for g in supernet.choices}


def test_the_supernet_has_the_published_number_of_weights():
    supernet = bd.Darts(form="plain")
    mixture = softmax_mixture(init_alpha(KEY, supernet.choices))
    variables = jax.eval_shape(supernet.init, KEY, np.zeros((3, 32, 32, 3)), mixture, MODE)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == 1_930_618


def test_initial_kernels_are_independent_and_uniform_within_pytorchs_bound():
    supernet = bd.Darts(channels=8, layers=3, form="plain", candidates=("none", "dil_conv_5x5"))
    mixture = softmax_mixture(init_alpha(KEY, supernet.choices))
    weights = jax.jit(supernet.init)(KEY, np.zeros((3, 8, 8, 3)), mixture, MODE)["params"]
    scaled = [
        kernel.ravel() * math.sqrt(25 if path[-1] == "depthwise" else kernel.shape[1])
        for path, kernel in flatten_dict(jax.device_get(weights)).items()
        if path[0].startswith("cell")
    ]
    assert len({each[0] for each in scaled}) == len(scaled) == 3 * (2 + 2 * 5)
    assert all(0.8 < np.abs(each).max() <= 1 for each in scaled)
    quantiles = np.quantile(np.concatenate(scaled), [0.1, 0.5, 0.9])
    np.testing.assert_allclose(quantiles, [-0.8, 0, 0.8], atol=0.03)


@pytest.mark.parametrize("seed", range(10))
def test_a_constant_added_to_each_row_changes_no_genotype(seed):
    supernet = bd.Darts(channel_groups=1 + 3 * (seed % 2))
    alpha, rng = random_alpha(seed, supernet), np.random.default_rng(seed)
    shifted = {name: rows + 30 * rng.normal(size=(len(rows), 1)) for name, rows in alpha.items()}
    assert supernet.derive(shifted) == supernet.derive(alpha)


def test_none_is_never_kept_and_ties_go_to_the_lower_index():
    rows = np.zeros((14, 8))
    rows[:, 0] = 9
    genotype = Genotype.parse(bd.Darts().derive(dict.fromkeys(KINDS, rows)))
    assert genotype.normal == (("max_pool_3x3", 0), ("max_pool_3x3", 1)) * 4


def test_without_none_the_first_candidate_can_be_kept():
    supernet = bd.Darts(candidates=("skip_connect", "sep_conv_3x3"))
    rows = np.tile([1.0, 0.0], (14, 1))
    rows[-1] = 0, 2
    genotype = Genotype.parse(supernet.derive(dict.fromkeys(KINDS, rows)))
    assert genotype.reduce[-2:] == (("sep_conv_3x3", 4), ("skip_connect", 0))


def test_pc_darts_ranks_edges_by_their_own_weight_too():
    supernet = bd.Darts(channel_groups=4)
    alpha = jax.tree.map(np.zeros_like, random_alpha(0, supernet))
    alpha["normal_node_5"][0] = 0, 0, 1, 0, 2
    genotype = Genotype.parse(supernet.derive(alpha))
    assert [source for _, source in genotype.normal[-2:] + genotype.reduce[-2:]] == [4, 2, 0, 1]


def run_cell(selection, options, reduces=False, form="plain", **settings):
    """The cell's nodes, and the two states that its edges start from."""
    cell = MixedCell(8, reduces, form, settings.pop("operations", ()), options=options, **settings)
    inputs = tuple(np.random.default_rng(0).normal(size=(2, 3, 4, 4, 2)))

    def run(selection):
        rng = np.random.default_rng(1)
        like = jax.eval_shape(cell.clone(form="plain").init, KEY, inputs, MODE, selection)
        variables = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), like)
        out, seen = cell.apply(
            variables, inputs, MODE, selection, mutable=True, capture_intermediates=True
        )
        states = [seen["intermediates"][f"input_{i}"]["__call__"][0][0] for i in (0, 1)]
        return jnp.split(out, 4, axis=-1), states

    return jax.jit(run)(selection)


def nodes_by_hand(states, edge):
    states = list(states)
    for target in range(2, 6):
        states.append(
            sum(edge(states[s], EDGES.index((target, s)), target, s) for s in range(target))
        )
    return states[2:]


def test_darts_minus_adds_its_skip_outside_the_softmax(float64, form):
    rows = np.random.default_rng(0).random((14, 2))
    selection = Mixture({"normal": rows}, 0.7)
    nodes, states = run_cell(selection, ("none", "skip_connect"), form=form, auxiliary_skip=True)
    expected = nodes_by_hand(states, lambda x, row, *_: (rows[row, 1] + 0.7) * x)
    chex.assert_trees_all_close(nodes, expected, atol=1e-9)


def test_darts_minus_has_factorised_reduces_of_its_own_and_needs_them():
    supernet = bd.Darts(channels=2, layers=3, form="plain", auxiliary_skip=True)
    mixture = softmax_mixture(init_alpha(KEY, supernet.choices))
    weights = jax.eval_shape(supernet.init, KEY, np.zeros((3, 8, 8, 3)), mixture, MODE)["params"]
    owners = {path[:2] for path in flatten_dict(weights) if "auxiliary_skip" in path}
    assert owners == {(f"cell_{cell}", f"from_{source}") for cell in (1, 2) for source in (0, 1)}
    with pytest.raises(bd.UserError, match="auxiliary_skip=True"):
        bd.bilevel_search(bd.Darts(), bd.weight_optimizer(), bd.alpha_optimizer(), auxiliary_skip=1)


def test_pc_darts_pools_and_shuffles_the_channels_that_go_around(float64):
    rng = np.random.default_rng(0)
    shares = {f"reduce_node_{node}": rng.random((1, node)) for node in range(2, 6)}
    selection = Mixture({"reduce": np.ones((14, 1))} | shares)
    nodes, states = run_cell(selection, ("none",), reduces=True, channel_groups=4)

    def edge(x, _, target, source):
        x = np.array(x.reshape(3, 2, 2, 2, 2, 8).max((2, 4)) if source < 2 else x)
        x[..., :2] = 0
        return shares[f"reduce_node_{target}"][0, source] * x[..., [0, 2, 4, 6, 1, 3, 5, 7]]

    chex.assert_trees_all_close(nodes, nodes_by_hand(states, edge), atol=1e-9)


def test_a_path_equals_its_one_hot_mixture_even_with_a_users_operation(float64, form):
    def dense(x, normalize):
        return normalize(nn.Dense(x.shape[-1], use_bias=False)(x))

    options = (*OPERATIONS[::3], "dense")
    gates = {"reduce": np.eye(4)[np.arange(14) % 4]}
    run = functools.partial(run_cell, options=options, reduces=True, operations=(dense,))
    chex.assert_trees_all_close(run(Path(gates), form=form), run(Mixture(gates)), atol=1e-9)
