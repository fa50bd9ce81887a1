import pytest

from beta_darts_jax import CompareConfig, UserError


def variants(**settings):
    return {variant.label: variant for variant in CompareConfig(**settings).variants()}


def test_each_setting_has_its_own_baseline_and_control():
    grid = variants(methods=("darts", "beta-darts++"), vary={"channels": (4, 8)})
    assert {label: (each.baseline, each.control) for label, each in grid.items()} == {
        "darts, channels=4": (
            "beta-darts++, channels=4",
            "beta-darts++, channels=4, shuffled labels",
        ),
        "beta-darts++, channels=4": (None, "beta-darts++, channels=4, shuffled labels"),
        "beta-darts++, channels=4, shuffled labels": (None, None),
        "darts, channels=8": (
            "beta-darts++, channels=8",
            "beta-darts++, channels=8, shuffled labels",
        ),
        "beta-darts++, channels=8": (
            "beta-darts++, channels=4",
            "beta-darts++, channels=8, shuffled labels",
        ),
        "beta-darts++, channels=8, shuffled labels": (None, None),
    }
    control = grid["beta-darts++, channels=8, shuffled labels"].config
    assert (control.channels, control.shuffle_labels, control.seeds) == (8, True, (0, 1, 2))


def test_text_gives_the_same_grid_as_python_values():
    typed = variants(
        methods=(
            "snas",
            " darts, Lambda-Max = 5 ,clip_mixture=False,diagnostics=hessian+accuracy,",
        ),
        vary=("stop=3,never", "alpha-lr=.01, 1e-3"),
        baseline="snas",
    )
    own = {"lambda_max": 5, "clip_mixture": False, "diagnostics": ["hessian", "accuracy"]}
    methods, vary = (
        ["snas", {"method": "darts"} | own],
        {"stop": (3, "never"), "alpha_lr": [0.01, 0.001]},
    )
    assert typed == variants(methods=methods, vary=vary) and len(typed) == 12


def test_a_method_ignores_a_shared_setting_that_it_has_no_use_for_and_keeps_its_own():
    methods = "darts", "sdarts-rs", "sdarts-adv,epsilon_end=0.5,label=mine"
    grid = variants(methods=methods, vary={"epsilon_end": (0.1, 0.2)}, control=False)
    assert {label: each.config.epsilon_end for label, each in grid.items()} == {
        "darts": None,
        "sdarts-rs, epsilon_end=0.1": 0.1,
        "sdarts-rs, epsilon_end=0.2": 0.2,
        "mine": 0.5,
    }


def test_a_shared_setting_that_changes_a_method_shows_in_its_label():
    grid = variants(methods=("darts", "snas"), lambda_max=25, control=False)
    assert list(grid) == ["darts, lambda_max=25", "snas, lambda_max=25"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": ["dart"]}, "did you mean darts"),
        ({"methods": []}, "at least one"),
        ({"methods": ["darts,snas"]}, "'snas' is not NAME=VALUE"),
        ({"methods": ["darts,lamda_max=3"]}, "did you mean lambda_max"),
        ({"methods": ["darts,label=a", "snas,label=a"]}, "Two different methods"),
        ({"methods": ["darts,label=a\tb"]}, "plain characters"),
        ({"vary": {"seeds": (0, 1)}}, "seeds cannot be varied"),
        ({"vary": ["epochs="]}, "at least one value"),
        ({"vary": ["epochs=1", "epochs=2"]}, "epochs once"),
        ({"vary": ["epochs=ten"]}, "epochs is 'ten'"),
        ({"vary": ["temperature_end=1,2"]}, "no effect on any"),
        ({"epsilon_end": 0.1}, "no effect on any"),
        ({"vary": {"epochs": range(1, 10_000), "channels": range(1, 200)}}, "the limit is 500"),
        ({"baseline": "snas"}, "baseline is 'snas'"),
        ({"metric": "cifar10_test"}, "metric is"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        CompareConfig(**settings)


def test_a_setting_that_cnas_has_no_use_for_gives_it_one_run():
    grid = CompareConfig(
        methods=["beta-darts", "cnas"], vary={"lambda_max": (0, 5)}, stop=3, control=False
    )
    labels = [variant.label for variant in grid.variants()]
    assert labels == ["beta-darts, lambda_max=0", "cnas", "beta-darts, lambda_max=5"]


def test_none_leaves_a_setting_unset_unless_it_is_one_of_its_values():
    grid = variants(methods=["darts"], vary=["preset=fast,None"], control=False)
    presets = {label: each.config.preset for label, each in grid.items()}
    assert presets == {"darts, preset=fast": "fast", "darts, preset=none": None}
    (plain,) = variants(methods=["sdarts-rs,perturbation=none"], control=False).values()
    assert plain.config.perturbation == "none"
