"""Every method on every space."""

import functools
import itertools

import chex
import jax
import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.config.methods import METHODS
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.runs.searching import search_program, search_run

SIZES = {
    "nasbench201": {"channels": 4},
    "darts": {"channels": 4, "layers": 3, "candidates": ("avg_pool_3x3", "dil_conv_3x3")},
    **{f"nasbench1shot1-{number}": {"channels": 4} for number in (1, 2, 3)},
    "mobilenet": {"channels": 1, "layers": 2, "image_size": 32, "candidates": ("mb3_3x3", "skip")},
}
CURRICULA = "cnas", "cnas-node", "cnas-fixed"
REFUSED = {
    ("nasbench201", "cnas-node"),
    *itertools.product([f"nasbench1shot1-{number}" for number in (1, 2, 3)], CURRICULA),
    *itertools.product(["mobilenet"], (*CURRICULA, "pc-darts", "darts-minus")),
}
FITTING = [pair for pair in itertools.product(SPACES, METHODS) if pair not in REFUSED]


@functools.cache
def shapes_before_and_after(program, numbers, data):
    state = jax.eval_shape(program.init, numbers, data)
    return state, jax.eval_shape(program.step, state, np.int32(0), numbers, data)[0]


@pytest.mark.parametrize("space", ["nasbench201", "darts", "mobilenet"])
def test_every_method_traces(space, tiny, tmp_path):
    for method in (method for own, method in FITTING if own == space):
        config = bd.SearchConfig(
            space=space, method=method, form="plain", out=tmp_path, **tiny | SIZES[space]
        )
        plan = Plan.of(config)
        data = plan.images.in_memory.images, plan.images.in_memory.labels
        arguments = jax.eval_shape(lambda *each: each, search_run(plan, 0).numbers, data)
        chex.assert_trees_all_equal_shapes_and_dtypes(
            *shapes_before_and_after(search_program(plan), *arguments)
        )


@pytest.mark.parametrize(("space", "method"), sorted(REFUSED))
def test_a_misfit_is_refused_by_name(space, method, tmp_path):
    with pytest.raises(bd.UserError, match=f"{method} does not fit the space {space}"):
        bd.search(space=space, method=method, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.slow
def test_every_method_runs(space, tiny, tmp_path):
    for method in (method for own, method in FITTING if own == space):
        search_and_train(space, method, tiny, tmp_path / method)


def test_the_papers_method_on_nasbench1shot1_runs(tiny, tmp_path):
    search_and_train("nasbench1shot1-1", "beta-sdarts-rs", tiny, tmp_path)


def search_and_train(space, method, tiny, out):
    (run,) = bd.search(space=space, method=method, out=out, **tiny | SIZES[space]).runs
    assert (
        str(run.status) == "finished"
        and str(bd.parse_genotype(run.genotype, space)) == run.genotype
    )
    assert method in CURRICULA or np.ptp(run.alpha[run.choices[0].name], axis=1).max() > 0.01
    if not SPACES[space].network:
        with pytest.raises(bd.UserError, match="search and look-up"):
            bd.train(out)
    elif method in ("beta-darts", "cnas"):
        sizes = {name: (tiny | SIZES[space])[name] for name in ("channels", "image_size")}
        sizes |= {} if space == "mobilenet" else {"layers": 3}
        (trained,) = bd.train(out, epochs=1, holdout=0.9, **sizes).genotypes
        assert np.isfinite(trained.runs[0].history[0].train_loss)


def squashed(x, normalize):
    return normalize(jax.numpy.tanh(x))


@pytest.mark.slow
@pytest.mark.parametrize("space", list(SPACES)[1:2] + list(SPACES)[-2:])
@pytest.mark.parametrize(
    "settings",
    [
        {"derivation": "perturbation", "tuning_epochs": 1, "mixed_precision": True, "remat": True},
        {"diagnostics": ("accuracy", "hessian"), "operations": (squashed,), "micro_batch_size": 6},
    ],
    ids=["projection", "diagnostics"],
)
def test_the_options_of_a_search_run(space, settings, tiny, tmp_path):
    (run,) = bd.search(space=space, out=tmp_path, **tiny | SIZES[space] | settings).runs
    assert str(run.status) == "finished" and bd.parse_genotype(run.genotype, space, ["squashed"])
    assert run.projection or np.isfinite(run.history[-1].hessian_eigenvalue)
