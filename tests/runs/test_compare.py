"""The promises of a comparison."""

import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.cli.main import main
from beta_darts_jax.runs import driver
from beta_darts_jax.runs.loop import start
from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.runs.searching import search_driver, search_program, search_run

COUNTING = """
import jax, beta_darts_jax as bd
events = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
bd.{call}
print(events.count("/jax/core/compile/backend_compile_duration"))
"""


@pytest.fixture(scope="module")
def small(tiny, tmp_path_factory):
    methods = "darts", "beta-darts++"
    return bd.compare(**tiny, methods=methods, seeds=(0, 1), out=tmp_path_factory.mktemp("small"))


@pytest.fixture
def begun(monkeypatch):
    """The names of the runs that the driver takes on."""
    names, prepare = [], driver.Driver.prepare

    def spy(self, group, lanes):
        names.extend(run.name for run in group)
        return prepare(self, group, lanes)

    monkeypatch.setattr(driver.Driver, "prepare", spy)
    return names


@pytest.mark.slow
def test_a_grid_of_numbers_compiles_no_more_often_than_one_run(tiny, tmp_path):
    def compilations(call):
        script = COUNTING.format(call=call)
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))

    grid = {
        "methods": ("beta-darts", "beta-darts++", "beta-rdarts-l2"),
        "vary": {"lambda_max": (0, 5, 25, 100)},
        "control": False,
        "max_parallel": 5,  # The last group is a short one.
    }
    single = compilations(f"search(**{tiny}, out='single')")
    memory_probe = jax.default_backend() != "cpu"
    assert 0 < compilations(f"compare(**{tiny | grid})") <= single + memory_probe
    results = [path.read_text() for path in tmp_path.glob("runs/*/seed-*/result.json")]
    assert len(results) == 36 and len(set(results)) >= 24  # Flooding need not act this early.


def test_a_seed_gives_every_method_the_same_weights_images_and_order(tiny, tmp_path):
    def beginning(seed=3, **method):
        config = bd.SearchConfig(**tiny | method | {"channels": 4}, out=tmp_path)
        plan = Plan.of(config)
        program, numbers = search_program(plan), search_run(plan, seed).numbers
        with search_driver(program, plan) as engine:
            state = start(program, numbers, engine.data).program
            batches = program.sampler.draw(state.subsets, numbers.seed, 0, engine.data)[1:]
        weights = state.search.weights
        outside_cells = {name: weights[name] for name in weights if "stage" not in name}
        return jax.tree.leaves(weights), jax.tree.leaves(
            (outside_cells, state.search.alpha["cell"], batches)
        )

    def same(ours, theirs):
        return all(np.array_equal(*pair) for pair in zip(ours, theirs, strict=True))

    weights, rest = beginning(method="darts")
    other = beginning(method="gdas", hypergradient="second-order", lambda_max=3, flood_level=1)
    assert same(weights, other[0]) and same(rest, other[1])
    assert same(rest, beginning(method="pc-darts")[1])  # Its cells have narrower kernels.
    assert not same(rest, beginning(seed=4, method="darts")[1])


def test_a_run_in_a_grid_equals_the_same_search_alone(small, tiny, tmp_path):
    alone = bd.search(**tiny, method="darts", seeds=[1], out=tmp_path).runs[0]
    darts, beta, control = (each.search.runs[1].history for each in small.variants.values())
    np.testing.assert_allclose(darts[0].alpha["cell"], alone.history[0].alpha["cell"], atol=1e-3)
    if jax.default_backend() == "cpu":
        assert darts == alone.history
        assert darts[0] == beta[0]  # λ is still 0, and the loss above the flood level.
    assert darts[-1].alpha != beta[-1].alpha != control[-1].alpha


def test_a_larger_grid_runs_only_what_is_new(small, tiny, tmp_path, begun):
    out = shutil.copytree(small.folder, tmp_path / "moved")
    methods = "darts", "beta-darts++", "rdarts-l2", "darts,weight_decay=81e-4"
    result = bd.compare(**tiny, methods=methods, seeds=(1, 2), control=False, out=out)

    assert [name.split(", ")[-1] for name in begun] == ["seed 2"] * 2 + ["seed 1", "seed 2"]
    assert result.variants["darts"].search.runs[0] == small.variants["darts"].search.runs[1]
    assert "the same runs: rdarts-l2; darts, weight_decay=0.0081" in str(result)


def test_the_command_reports_a_finished_grid_without_running(small, tiny_arguments, capsys, begun):
    options = ["--methods", "darts", "beta-darts++", "--seeds", "0", "1", "--json"]
    assert main(["compare", *tiny_arguments[1:], *options, "--out", str(small.folder)]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads(json.dumps(small.to_json())) and not begun
    assert printed["variants"][0]["difference"]["verdict"] == "too few seeds to tell"


@pytest.mark.parametrize(
    "last", ["pc-darts", "darts,flood_level=9", "darts,regularizer=absent.py:f", "darts,data=x"]
)
def test_a_mistake_in_the_last_method_stops_the_first_from_starting(last, tiny, tmp_path):
    with pytest.raises(bd.UserError):
        bd.compare(**tiny, methods=("darts", last), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_darts_pt_derives_again_from_a_finished_search(small, tiny, tmp_path, begun, snapshot):
    searched = small.variants["darts"].search
    out = shutil.copytree(searched.folder, tmp_path / "copy")
    settings = tiny | {"method": "darts", "derivation": "perturbation", "tuning_epochs": 1}
    before = snapshot(out / "seed-0")
    (run,) = bd.search(**settings, out=out).runs

    assert begun == ["DARTS+PT on darts, seed 0"] and run.history == searched.runs[0].history
    assert before.items() <= snapshot(out / "seed-0").items()
    chosen = {decision.row: decision.option for decision in run.projection.decisions}
    assert [part.split("~")[0] for part in run.genotype.split("|") if "~" in part] == [
        chosen[row] for row in run.choices[0].rows
    ]
    assert bd.search(**settings, out=out).runs == (run,) and len(begun) == 1
    assert bd.search(**tiny, method="darts", out=out).runs == searched.runs[:1]

    shutil.rmtree(out / "seed-1" / "checkpoints")
    with pytest.raises(bd.UserError, match="needs the trained supernet"):
        bd.search(**settings, seeds=[1], out=out)
