"""A user's functions are tried, and identified, before anything runs."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import beta_darts_jax as bd
from beta_darts_jax.runs.probes import with_probed_functions


def settings_with(**functions):
    config = bd.SearchConfig(channels=2, layers=1, **functions).resolved(0.02, 2.3)
    return with_probed_functions(config, 10, (8, 8, 3)).settings()


def power(alpha, exponent=2, shift=0.0):
    return (alpha["cell"] ** exponent).sum() + shift


def scaled_loss(logits, labels, weights, mean, l2=0.0):
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return mean(losses) + l2 * optax.tree.norm(weights, squared=True)


def conv(x, normalize, dilation=1):
    return normalize(nn.Conv(x.shape[-1], (3, 3), kernel_dilation=dilation)(x))


def narrower(x, normalize):
    return x[..., :1]


def logarithm(x, normalize):
    return jnp.log(x)


def noisy(epsilon, scale=1):
    return bd.random_perturbation(scale * epsilon)


def cooled(temperature, relax=bd.gumbel_softmax):
    return relax(temperature)


def estimate(problem, weights, ahead=False):
    return bd.second_order(problem, weights) if ahead else problem.valid(weights, "selection")


def none(x, normalize):
    return x


@pytest.mark.parametrize(
    ("role", "function", "change"),
    [
        ("regularizer", power, {"exponent": 4}),
        ("regularizer", power, {"shift": 1e-3}),
        ("weight_loss", scaled_loss, {"l2": 1e-5}),
        ("perturbation", noisy, {"scale": 0.5}),
        ("relaxation", cooled, {"relax": bd.hard_gumbel_softmax}),
        ("hypergradient", estimate, {"ahead": True}),
        ("operations", conv, {"dilation": 2}),
    ],
)
def test_a_function_is_identified_by_what_it_does(role, function, change):
    original = settings_with(**{role: function})
    assert settings_with(**{role: functools.partial(function)}) == original
    assert settings_with(**{role: functools.partial(function, **change)}) != original


def test_the_name_and_the_spelling_of_a_regularizer_do_not_count():
    respelled = settings_with(regularizer=lambda a: jnp.vdot(a["cell"], a["cell"]))
    assert respelled == settings_with(regularizer=power)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"regularizer": lambda a: a["cell"].sum(1)}, r"one number, but returns \(6,\)"),
        ({"regularizer": lambda a: None}, "one number, but returns NoneType"),
        ({"regularizer": lambda a: jnp.log(a["cell"]).sum()}, "not finite"),
        ({"regularizer": lambda a: jnp.sqrt(0 * a["cell"]).sum()}, "not finite"),
        ({"regularizer": lambda a: np.sum(np.exp(a["cell"]))}, "fails under jax.jit"),
        ({"regularizer": lambda a: a.sum()}, "'dict' object has no attribute"),
        ({"weight_loss": lambda logits, labels: 0.0}, "takes 2 positional arguments"),
        ({"weight_loss": lambda logits, *_: logits.sum(1)}, "one number"),
        ({"weight_loss": lambda logits, *_: logits.mean()}, "counts padding"),
        ({"perturbation": lambda _: lambda *_: {}}, "must give rows of the shapes"),
        ({"operations": narrower}, "must keep the shape"),
        ({"operations": logarithm}, "not finite"),
        ({"operations": none}, "share a name"),
    ],
)
def test_a_faulty_function_is_refused_before_anything_is_written(
    functions, message, tiny, tmp_path
):
    with pytest.raises(bd.UserError, match=message):
        bd.search(**tiny, **functions, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def g(alpha): ...", "defines no function 'f'"),
        ("def f(:", "SyntaxError"),
        ("1 / 0", "Zero"),
    ],
)
def test_a_faulty_file_is_named(source, message, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(bd.UserError, match=rf"mine\.py.*{message}"):
        settings_with(regularizer=f"{tmp_path}/mine.py:f")


@pytest.mark.slow
def test_resuming_with_an_edited_function_is_refused(tiny, tmp_path, snapshot):
    file, out = tmp_path / "mine.py", tmp_path / "out"
    source = "import beta_darts_jax as bd\ndef f(alpha):\n    return {} * bd.beta_decay(alpha)\n"
    file.write_text(source.format(2))
    own = bd.search(**tiny, regularizer=f"{file}:f", lambda_max=25, out=out)
    built_in = bd.search(**tiny, out=tmp_path / "built-in")
    np.testing.assert_allclose(own.runs[0].alpha["cell"], built_in.runs[0].alpha["cell"], atol=1e-3)

    before = snapshot(out)
    file.write_text("\ufeff# Saved on Windows\r\n" + source.format(2.0), "utf-8")
    assert bd.search(**tiny, regularizer=f"{file}:f", lambda_max=25, out=out).runs == own.runs
    file.write_text(source.format(2.001))
    with pytest.raises(bd.UserError, match=r"regularizer function \w+, not function"):
        bd.search(**tiny, regularizer=f"{file}:f", lambda_max=25, seeds=[1], out=out)
    assert snapshot(out) == before
