import math

import numpy as np
import pytest

from beta_darts_jax import SearchConfig, UserError
from beta_darts_jax.config.methods import METHODS
from beta_darts_jax.config.spaces import SPACES


def resolved(classes=10, **settings):
    return SearchConfig(**settings).resolved(1.0, math.log(classes))


@pytest.mark.parametrize(
    ("settings", "strength", "level"),
    [
        ({"method": "darts"}, 0, 0),
        ({"method": "darts-flooding"}, 0, 1),
        ({"method": "beta-darts"}, 50, 0),
        ({}, 50, 1),
        ({"layers": 2}, 50, 0.5),
        ({"layers": 2, "data_fraction": 0.1}, 50, 1),
        ({"lambda_max": 0, "flood_level": 0}, 0, 0),
        ({"classes": 100}, 50, 1),
        ({"classes": 2}, 50, 0.3),
    ],
)
def test_defaults_of_the_methods(settings, strength, level):
    config = resolved(**settings)
    assert (config.lambda_max, config.flood_level) == (strength, level)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("method", "beta"),
        ("space", "darts2"),
        ("channels", 0),
        ("channels", 2.5),
        ("epochs", 10**9),
        ("data_fraction", 0),
        ("data_fraction", 10),
        ("weight_share", 1),
        ("lambda_max", float("nan")),
        ("weight_lr", float("inf")),
        ("weight_lr_min", 0.5),
        ("flood_level", 2.4),
        ("stop", 4),
        ("seeds", (1, 1)),
        ("seeds", ()),
        ("image_size", 30),
    ],
)
def test_bad_values_are_named(name, value):
    with pytest.raises(UserError, match=name):
        resolved(**{name: value})


def test_the_sample_refuses_more_than_it_holds():
    with pytest.raises(UserError, match=r"0\.05.*--data cifar10"):
        SearchConfig(data_fraction=0.05).resolved(0.02, 2.3)


def test_numbers_of_other_types_give_the_same_config():
    loose = SearchConfig(channels=np.int64(4), lambda_max=5, seeds=range(2), stop=np.int64(3))
    assert repr(loose) == repr(SearchConfig(channels=4, lambda_max=5.0, seeds=(0, 1), stop=3))


@pytest.mark.parametrize("name", SPACES)
def test_a_spaces_classes_agree_with_its_entry(name):
    space, config = SPACES[name], resolved(space=name)
    groups = space.load("supernet").of(config, 10, "plain").choices
    options = {option for group in groups if not group.chooses_inputs for option in group.options}
    assert options == set(space.operations) == set(space.load("genotype").standard_operations)
    assert not space.network or space.load("network")(classes=3).classes == 3


@pytest.mark.parametrize(("classes", "strength"), [(10, 0.5), (100, 5)])
def test_the_darts_space_has_its_own_defaults(classes, strength):
    config = SearchConfig(space="darts").resolved(1.0, np.log(classes), classes)
    assert (config.layers, config.epochs, config.lambda_max) == (8, 50, strength)
    assert (config.clip_mixture, config.flood_level) == (False, 1.0)


def test_the_papers_settings_for_nasbench1shot1():
    config = SearchConfig(space="nasbench1shot1-2").resolved(1.0, np.log(10))
    assert (config.method, config.perturbation, config.lambda_max) == (
        "beta-sdarts-rs",
        "random",
        7,
    )
    assert (config.epochs, config.batch_size, config.clip_mixture, config.flood_level) == (
        100,
        96,
        False,
        0,
    )


def test_the_papers_proxy_for_mobilenet_applies_only_to_imagenet():
    paper, own = (
        SearchConfig(space="mobilenet", data=data).resolved(1.0, 6.9, 1000)
        for data in ("imagenet", "photos")
    )
    assert (paper.data_fraction * paper.weight_share, paper.data_fraction) == (0.1, 0.125)
    assert (paper.batch_size, paper.micro_batch_size, paper.epochs, paper.lambda_max) == (
        1280,
        64,
        30,
        20,
    )
    assert (own.data_fraction, own.batch_size, own.micro_batch_size) == (1, 64, 0)


def test_candidates_are_a_set_and_all_of_them_are_the_default():
    config = SearchConfig(space="darts", candidates=["sep_conv_3x3", "none", "none"])
    assert config.candidates == ("none", "sep_conv_3x3")
    assert SearchConfig(candidates=SPACES["nasbench201"].operations[::-1]) == SearchConfig()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "beta_darts"}, "did you mean beta-darts"),
        ({"space": "darts", "layers": 2}, "needs 3"),
        ({"space": "mobilenet", "image_size": 31}, "32 or more"),
        ({"micro_batch_size": 1}, "at least 2"),
        ({"method": "cnas", "lambda_max": 5}, "needs a differentiable method"),
        ({"method": "cnas", "regularizer": "beta-decay"}, "needs a differentiable method"),
        ({"method": "cnas", "epochs": 4}, "5 stages"),
        ({"space": "darts", "method": "cnas-node", "epochs": 3}, "4 stages"),
        ({"regularized": "operations"}, "needs a space that chooses inputs"),
        ({"label_smoothing": 0.1, "weight_loss": print}, "drop one"),
        ({"entropy_weight": 0.1}, "needs CNAS"),
        ({"space": "darts", "candidates": ["none"]}, "nothing to choose"),
        ({"candidates": ["none", "sep_conv_3x3"]}, "a candidate is 'sep_conv_3x3'"),
        ({"method": "gdas", "perturbation": "random"}, "needs a mixture"),
        ({"method": "gdas", "derivation": "perturbation"}, "needs a mixture"),
        ({"method": "darts-minus", "relaxation": "hard-gumbel"}, "needs a mixture"),
        ({"method": "pc-darts", "auxiliary_skip": 1}, "each replace the edge"),
        ({"method": "pc-darts", "channels": 6}, "cannot divide"),
        ({"method": "darts", "temperature_end": 1}, "needs a Gumbel relaxation"),
        ({"method": "snas", "epsilon_end": 0.1}, "needs a perturbation"),
        ({"method": "darts", "lambda_schedule": "falling"}, "needs a lambda_max"),
        ({"lambda_min": 60}, "exceeds lambda_max"),
        ({"regularizer": "beta-delay"}, "give beta-decay, beta-global"),
        ({"operations": [lambda x, _: x]}, "define it with `def`"),
        ({"diagnostics": "hesian"}, "did you mean hessian"),
    ],
)
def test_impossible_combinations_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        resolved(**settings)


@pytest.mark.parametrize(
    ("preset", "spelled_out"),
    [
        ("beta-snas", {"method": "snas", "regularizer": "beta-decay"}),
        ("beta-rdarts-l2", {"method": "beta-darts", "weight_decay": 81e-4}),
        ("beta-sdarts-rs", {"method": "sdarts-rs", "lambda_max": 50}),
        ("darts", {"regularizer": "beta-zero", "lambda_max": 0, "flood_level": 0}),
    ],
)
def test_equal_methods_are_the_same_run(preset, spelled_out):
    assert resolved(method=preset).settings() == resolved(**spelled_out).settings()


def test_no_two_presets_are_the_same_run():
    assert len({str(resolved(method=name, space="darts").settings()) for name in METHODS}) == len(
        METHODS
    )
