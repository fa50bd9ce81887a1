"""The PC-DARTS cell and the DARTS- network against hand-written ones."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from beta_darts_jax.bilevel.step import bilevel_search
from beta_darts_jax.choices import Mixture, Path
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.spaces.nasbench201 import MixedCell, NasBench201
from tests.layers import by_hand

pytestmark = pytest.mark.usefixtures("float64")

EDGES = [(1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2)]


def cell(x, edge):
    """`edge(x, row, name)` gives one edge's output."""
    nodes = [x, 0, 0, 0]
    for row, (target, source) in enumerate(EDGES):
        nodes[target] += edge(nodes[source], row, f"edge_{target}_from_{source}")
    return nodes[3]


def partial_cell(x, weights, params, stats, is_path=False):
    quarter = x.shape[-1] // 4
    shuffle = np.arange(4 * quarter).reshape(4, quarter).T.ravel()

    def edge(x, row, name):
        gates, variables = weights["cell"][row], (params[name], stats[name])
        if is_path:
            out, _ = by_hand.path_edge(x[..., :quarter], gates, gates.argmax(), *variables)
        else:
            out, _ = by_hand.mixed_edge(x[..., :quarter], gates, *variables)
        target, source = EDGES[row]
        joined = np.concatenate([out, x[..., quarter:]], -1)
        return weights[f"node_{target}"][0, source] * joined[..., shuffle]

    return cell(x, edge)


@pytest.mark.parametrize("kind", [Mixture, Path])
def test_the_pc_darts_cell_mixes_the_first_quarter_shuffles_and_weighs_its_edges(form, kind):
    rng, mode = np.random.default_rng(0), Mode(True, jnp.ones(4))
    x, module = rng.normal(size=(4, 4, 4, 8)), MixedCell(form, (), 4)
    weights = {f"node_{node}": rng.dirichlet(np.ones(node), 1) for node in (1, 2, 3)}
    weights["cell"] = np.eye(5)[[3, 4, 2, 1, 0, 3]] if kind is Path else rng.random((6, 5))
    params, stats = by_hand.random_variables(module, x, Mixture(weights), mode)

    apply = jax.jit(functools.partial(module.apply, mutable="batch_stats"))
    found, _ = apply({"params": params, "batch_stats": stats}, x, kind(weights), mode)
    expected = partial_cell(x, weights, params, stats, kind is Path)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_pc_darts_has_narrow_operations_and_one_logit_for_each_edge():
    supernet = NasBench201(channels=8, layers=1, channel_groups=4)
    init = bilevel_search(supernet, optax.sgd(0.1), optax.sgd(0.1)).init
    state = jax.eval_shape(init, jax.random.key(0), np.zeros((2, 8, 8, 3)))

    shapes = {name: rows.shape for name, rows in state.alpha.items()}
    assert shapes == {"cell": (6, 5), "node_2": (1, 2), "node_3": (1, 3)}
    assert [group.name for group in supernet.choices if group.primary] == ["cell"]
    edge = state.weights["stage_2"]["edge_3_from_1"]
    assert edge["nor_conv_3x3"]["conv"]["kernel"].shape == (1, 3, 3, 4, 4)


def network(images, rows, skip, params, stats):
    """One cell in each stage, whose every edge adds `skip` times its input."""

    def norm(x, own):
        scale, bias = (own[name][None, None, None] for name in ("scale", "bias"))
        return by_hand.normalize(x, 0)[0] * scale + bias

    def block(x, own, stride):
        z = by_hand.convolve(np.maximum(x, 0), own["conv"]["kernel"])
        return norm(z[:, ::stride, ::stride], own["norm"])

    def edge(stage, x, row, name):
        variables = jax.tree.map(lambda stack: stack[0], (params[stage][name], stats[stage][name]))
        return by_hand.mixed_edge(x, rows[row], *variables)[0] + skip * x

    x = norm(by_hand.convolve(images, params["stem"]["kernel"]), params["stem_norm"])
    for stage in (1, 2, 3):
        if own := params.get(f"reduction_{stage - 1}"):
            pooled = sum(x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)) / 4
            shortcut = by_hand.convolve(pooled, own["shortcut"]["kernel"])
            x = block(block(x, own["first"], 2), own["second"], 1) + shortcut
        x = cell(x, functools.partial(edge, f"stage_{stage}"))
    x = np.maximum(norm(x, params["head_norm"]), 0).mean((1, 2))
    return x @ params["classifier"]["kernel"] + params["classifier"]["bias"]


def test_darts_minus_adds_its_skip_to_every_edge_outside_the_softmax(form):
    rng, mode = np.random.default_rng(0), Mode(True, jnp.ones(4))
    images, rows = rng.normal(size=(4, 8, 8, 3)), rng.dirichlet(np.ones(5), 6)
    supernet = NasBench201(channels=1, layers=1, form=form)
    mixture = Mixture({"cell": jnp.asarray(rows)}, 0.6)
    params, stats = by_hand.random_variables(supernet, images, mixture, mode)

    apply = jax.jit(functools.partial(supernet.apply, mutable="batch_stats"))
    found, _ = apply({"params": params, "batch_stats": stats}, images, mixture, mode)
    np.testing.assert_allclose(found, network(images, rows, 0.6, params, stats), atol=1e-9)
