"""A search on a folder of images that is too large for memory."""

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import beta_darts_jax as bd
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.sampling import StreamedSampler
from beta_darts_jax.data.splits import ProxySplit


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr("beta_darts_jax.data.image_set.MAX_BYTES", 100)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """Red and blue photos of many sizes. w has 11 of them, in parts of 6 and 5."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for index in range(21):
        (folder := root / ("red", "blue")[index % 2]).mkdir(exist_ok=True)
        pixels = rng.integers(100, size=(*rng.integers(9, 30, 2), 3), dtype=np.uint8)
        pixels[..., index % 2 * 2] += 150
        Image.fromarray(pixels).save(folder / f"{index}.png")
    sizes = {"channels": 4, "layers": 1, "image_size": 8, "batch_size": 12, "micro_batch_size": 6}
    return sizes | {
        "data": str(root),
        "epochs": 20,
        "method": "darts",
        "weight_lr": 0.1,
        "test_share": 0,
    }


def test_it_learns_and_resumes_exactly(settings, tmp_path, monkeypatch, interrupt_at):
    (whole,) = bd.search(**settings, out=tmp_path / "whole").runs
    assert whole.history[-1].train_loss < 0.5 * whole.history[0].train_loss
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 5)
        bd.search(**settings, out=tmp_path / "parts")
    assert bd.search(**settings, out=tmp_path / "parts").runs == (whole,)


@pytest.mark.parametrize(
    "needy", [{"method": "cnas"}, {"derivation": "perturbation"}, {"diagnostics": "accuracy"}]
)
def test_what_needs_the_images_in_memory_is_refused(settings, needy, tmp_path):
    with pytest.raises(bd.UserError, match="needs the images in memory"):
        bd.search(**settings | needy, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_only_the_images_of_w_are_jittered():
    unchanged = Preprocessing((0.0,) * 3, (1 / 255,) * 3, 0, True)
    sampler = StreamedSampler(ProxySplit(900, 900, 2), False, unchanged, 500)
    data = jnp.full((502, 1, 1, 3), 100, jnp.uint8), jnp.arange(502)
    _, train, valid = sampler.draw(None, 0, 0, data)
    assert (train[1].tolist(), valid[1].tolist()) == (list(range(500)), [500, 501])
    np.testing.assert_allclose(valid[0], 100, rtol=1e-6)
    np.testing.assert_allclose([train[0].min(), train[0].max()], [87.45, 112.55], atol=0.4)
