"""Follows each page in a new folder: its snippets as printed, and its commands at a toy size."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.config.shared import SAMPLE
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.data.official import OFFICIAL
from beta_darts_jax.runs.architectures import Architectures
from tests.docs.manual import PAGES, ROOT, Command, Snippet, searches_of
from tests.docs.stand_ins import CIFAR_COUNTS, write_stand_ins

QUICK = "benchmark", "genotypes"
"""The pages that compile nothing."""
SMALLER = {
    "experiments/cnas_controller.py": "--seeds 1 --samples 0 10",
    "experiments/speed/commands.py": "--only data help",
    "experiments/speed/importing.py": "--share 0.001",
    "experiments/speed/loader.py": "--batch-size 4 --batches 2",
    "experiments/speed/own_data.py": "--counts 100",
}
"""The toy sizes of the scripts that have options of their own. Each gets its own process."""
BEFORE = {"deploy": [Command("beta-darts train 9930 --out found")]}
"""What a page tells its reader to have done."""


def toy_search(config, tiny):
    space = SPACES[config.space]
    # Other sets are small stand-ins, and used whole.
    fractions = {SAMPLE: tiny["data_fraction"], "cifar10": 80 / CIFAR_COUNTS["train"]}
    sizes = tiny | {"data_fraction": fractions.get(config.data)}
    sizes |= {"layers": space.fewest_layers, "image_size": space.smallest_side}
    if any(search.curriculum for search in searches_of(config)):
        sizes |= {"epochs": len(space.operations), "samples": 2}  # An epoch for each stage.
    return dataclasses.replace(config, **sizes)


def toy_training(config, tiny):
    space = SPACES[next(iter(Architectures.of(config).search_seeds)).space]
    sizes = {"channels": tiny["channels"], "batch_size": tiny["batch_size"], "epochs": 1}
    sizes["layers"] = space.lacking.get("layers", space.fewest_layers)
    sizes["image_size"] = 32 if config.data == "imagenet" else config.image_size
    return dataclasses.replace(config, random_cells=0 if config.baselines else None, **sizes)


def toy(command, tiny):
    match getattr(command, "config", None):
        case bd.SearchConfig() as config:
            return dataclasses.replace(command, config=toy_search(config, tiny))
        case bd.TrainConfig() as config:
            return dataclasses.replace(command, config=toy_training(config, tiny))
        case bd.ReproductionConfig() as config:
            return dataclasses.replace(command, config=dataclasses.replace(config, smoke=True))
    return command


@pytest.fixture
def workplace(tmp_path, monkeypatch, shared_home, empty_home):
    """The stand-ins, a cache that shares only compiled code, and nothing to download."""
    monkeypatch.chdir(tmp_path)
    write_stand_ins(empty_home)
    for name in ("compiled", "kernels"):
        (shared_home / name).mkdir(exist_ok=True)
        (empty_home / name).symlink_to(shared_home / name)
    for name, spec in OFFICIAL.items():
        small = dataclasses.replace(spec, counts=CIFAR_COUNTS, download=None)
        monkeypatch.setitem(OFFICIAL, name, small)


@pytest.fixture
def follow(workplace, launch, tiny, capfd):
    """Takes the steps in order, and returns the names that the snippets defined."""

    def run(words):
        if smaller := SMALLER.get(words[1]):
            return subprocess.call([sys.executable, ROOT / words[1], *words[2:], *smaller.split()])
        return launch(words, lambda command: toy(command, tiny))

    def take(steps):
        scope = {"__name__": "__main__"}
        for step in steps:
            if isinstance(step, Snippet):
                exec(step.code, scope)
            elif step.is_run:
                capfd.readouterr()
                code, (printed, notes) = run(step.words), capfd.readouterr()
                assert code == 0 and printed, f"{step.text}\n{notes}"
        return scope

    return take


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow])
        for name, page in PAGES.items()
        if page.snippets or any(command.is_run for command in page.commands)
    ],
)
def test_the_page_can_be_followed(name, follow):
    scope = follow([*BEFORE.get(name, []), *PAGES[name].steps])
    if name == "tutorial":
        in_jax = bd.load_model("found").logits(scope["images"][..., None])
        np.testing.assert_allclose(scope["logits"], in_jax, atol=1e-4)


def test_the_readmes_loop_searches_with_four_seeds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (snippet,), scope = PAGES["README"].snippets, {}
    exec(snippet.code, scope)

    assert len(capsys.readouterr().out.splitlines()) == 4
    assert scope["states"].alpha["cell"].shape == (4, 6, 5)
    assert (scope["info"].train_loss < np.log(10)).all()
    assert not list(Path().iterdir())
