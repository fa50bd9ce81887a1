"""Searches on a user's own images."""

import dataclasses
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import beta_darts_jax as bd
from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.runs.searching import search_program


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Dark and bright images at 9:1, sorted by class, and fewer than a batch for w and for α."""
    monkeypatch.chdir(tmp_path)
    labels = np.repeat([3, 7], [90, 10])
    images = np.random.default_rng(0).integers(100, size=(100, 7, 7)) + 20 * labels[:, None, None]
    np.savez("mine.npz", images=images, labels=labels)
    return bd.SearchConfig(data=Path("mine.npz"), channels=2, layers=1, epochs=20, weight_lr=0.1)


def test_two_unequal_classes_are_learnt_down_to_a_flood_level_below_chance(config):
    plan, chance = Plan.of(config), -0.9 * np.log(0.9) - 0.1 * np.log(0.1)
    assert plan.config.flood_level == round(chance / np.log(10), 2)
    assert plan.config.data == plan.identity.data["name"] == str(Path("mine.npz").absolute())
    assert plan.identity.data["class_names"] == ("3", "7")
    (run,) = bd.search(config).runs
    assert min(epoch.train_loss for epoch in run.history) < chance / 2
    with pytest.raises(bd.UserError, match="guessing already"):
        bd.search(config, flood_level=0.4)


@pytest.mark.parametrize(
    ("method", "expected"), [("darts", [[18, 2]] * 2), ("cnas", [[14, 2], [21, 3]])]
)
def test_a_proxy_is_stratified_for_any_method(config, method, expected):
    plan = Plan.of(dataclasses.replace(config, method=method, data_fraction=0.5))
    labels = plan.images.in_memory.labels
    *sides, _ = search_program(plan).sampler.init(0, jnp.asarray(labels), False)
    assert [np.bincount(labels[side]).tolist() for side in sides] == expected


def test_another_test_set_makes_another_search(config):
    arrays, plans = dict(np.load("mine.npz")), []
    for test in (slice(0, 5), slice(0, 6)):
        np.savez(
            "mine.npz", **arrays, x_test=255 - arrays["images"][test], y_test=arrays["labels"][test]
        )
        plans.append(Plan.of(config))
    assert len({plan.identity.data["split_fingerprint"] for plan in plans}) == 2
    assert plans[0].folder != plans[1].folder


def test_a_search_is_not_written_among_the_class_folders(config):
    for number in range(12):
        Path("ab"[number % 2]).mkdir(exist_ok=True)
        Image.new("L", (8, 8), number).save(f"{'ab'[number % 2]}/{number}.png")
    with pytest.raises(bd.UserError, match="--out"):
        Plan.of(dataclasses.replace(config, data="."))
