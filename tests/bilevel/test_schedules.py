import numpy as np
import pytest

from tests.bilevel import toy


def over_four_epochs(number, name, **settings):
    method, numbers = toy.method_and_numbers(name, epochs=4, **settings)
    return [float(getattr(method.schedule(numbers, epoch), number)) for epoch in range(4)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 12.5, 25, 37.5]),
        ({"lambda_min": 10, "lambda_max": 18}, [10, 12, 14, 16]),
        ({"lambda_schedule": "constant", "lambda_max": 15}, [15] * 4),
        ({"lambda_min": 15, "lambda_max": 15}, [15] * 4),
        ({"lambda_schedule": "falling", "lambda_max": 20}, [20, 15, 10, 5]),
        ({"lambda_schedule": "falling", "lambda_min": 5, "lambda_max": 25}, [25, 20, 15, 10]),
    ],
)
def test_lambda_rises_stays_or_falls(settings, expected):
    assert over_four_epochs("strength", "beta-darts", **settings) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("number", "name", "settings", "expected"),
    [
        ("temperature", "snas", {}, [10, 7.75, 5.5, 3.25]),
        ("temperature", "snas", {"temperature_start": 5, "temperature_end": 3}, [5, 4.5, 4, 3.5]),
        ("temperature", "gdas", {}, [10, 6.7, 3.4, 0.1]),
        ("epsilon", "sdarts-rs", {}, [0.03, 0.0975, 0.165, 0.2325]),
        ("epsilon", "sdarts-adv", {"epsilon_start": 0, "epsilon_end": 0.4}, [0, 0.1, 0.2, 0.3]),
        ("auxiliary_skip", "darts-minus", {}, [1, 0.75, 0.5, 0.25]),
        ("auxiliary_skip", "darts", {}, [0] * 4),
    ],
)
def test_the_baselines_schedules_are_linear(number, name, settings, expected):
    assert over_four_epochs(number, name, **settings) == pytest.approx(expected, rel=1e-5)


def test_gdas_has_a_temperature_in_a_search_of_one_epoch():
    method, numbers = toy.method_and_numbers("gdas", epochs=1)
    np.testing.assert_allclose(method.schedule(numbers, 0).temperature, 10)


@pytest.mark.parametrize(
    ("epochs", "share", "frozen"), [(50, None, 15), (100, 0.29, 29), (5, None, 1), (1, 0.99, 0)]
)
def test_pc_darts_freezes_a_share_of_the_epochs_but_never_all(epochs, share, frozen):
    method, _ = toy.method_and_numbers("pc-darts", epochs=epochs, frozen_share=share)
    assert method.frozen_epochs == frozen
