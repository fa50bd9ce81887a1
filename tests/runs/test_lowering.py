"""The loop, in the form that accelerators use, lowers for them without a device."""

import types

import jax
import pytest

import beta_darts_jax as bd
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.runs import driver
from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.runs.searching import search_driver, search_program, search_run
from beta_darts_jax.runs.training import training_driver, training_run
from beta_darts_jax.runs.training_plan import TrainingPlan

SLOW = pytest.mark.slow


@pytest.fixture
def check_loop(as_on_an_accelerator, monkeypatch):
    exported = jax.export.export(driver.advance, platforms=("cuda", "tpu"))
    monkeypatch.setattr(driver, "advance", types.SimpleNamespace(lower=exported))

    def check(engine, run, side):
        """With no call to the host, donated states, one copy of the images, and real branches."""
        code = engine._lower(run, 3).mlir_module()
        assert "stablehlo.convolution" in code and "stablehlo.case" in code
        assert f"tensor<1000x{side}x{side}x3xui8>" in code and "3x1000x" + str(side) not in code
        assert "tf.aliasing_output" in code or "jax.buffer_donor" in code
        assert not any(word in code for word in ("callback", "infeed", "outfeed", "host_transfer"))

    return check


@pytest.mark.parametrize(
    ("space", "method"),
    [
        *((space, None) for space in SPACES),
        *(("nasbench201", method) for method in ("gdas", "sdarts-adv", "cnas")),
        pytest.param("darts", "cnas", marks=SLOW),
    ],
)
def test_a_search_lowers(tiny, tmp_path, check_loop, space, method):
    sizes = {"layers": SPACES[space].fewest_layers, "image_size": SPACES[space].smallest_side}
    sizes |= {"epochs": 8, "form": "plain", "out": tmp_path}
    plan = Plan.of(bd.SearchConfig(**tiny | sizes, space=space, method=method))
    with search_driver(search_program(plan), plan) as engine:
        check_loop(engine, search_run(plan, 0), sizes["image_size"])


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("9930", {"layers": 1}),
        ("DARTS_V2", {"layers": 3}),
        pytest.param("NoisyDARTS-A", {"auto_augment": False}, marks=SLOW),
    ],
)
def test_a_training_lowers(tmp_path, check_loop, architecture, settings):
    config = bd.TrainConfig(
        architecture=architecture, channels=2, form="plain", out=tmp_path, **settings
    )
    (plan,) = TrainingPlan.all_of(config)
    with training_driver(plan) as engine:
        check_loop(engine, training_run(plan, 0), 32)
