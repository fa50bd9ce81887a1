import dataclasses
import math
import os
import sys
import threading
import time

import numpy as np
import pytest
from PIL import Image

from beta_darts_jax import UserError, load_images
from beta_darts_jax.data.catalogues import from_image_set, open_catalogue
from beta_darts_jax.data.image_set import ImageSet, Preprocessing
from beta_darts_jax.data.streaming import require_grain, stream_batches


def numbered(count, channels=3):
    """Noise, each image labelled with its index."""
    images = np.random.default_rng(0).integers(256, size=(count, 12, 12, channels), dtype=np.uint8)
    preprocessing = Preprocessing((0.5,) * channels, (0.5,) * channels, 0, False)
    return from_image_set(ImageSet("noise", images, np.arange(count), count, preprocessing))


def stream(train, test=None, **settings):
    defaults = {"seed": 0, "batch_size": 10, "epochs": 2, "side": 8, "resized_crop": True}
    return stream_batches(train, train if test is None else test, **defaults | settings)


def watched(catalogue):
    reads = []

    def example(index):
        reads.append(index)
        return catalogue.example(index)

    return dataclasses.replace(catalogue, example=example), reads


@pytest.mark.parametrize("seed", range(12))
def test_each_epoch_holds_every_image_once_and_the_test_set_follows_in_order(seed):
    rng = np.random.default_rng(seed)
    count, tests, batch_size = rng.integers(1, 40, 3).tolist()
    epochs, channels = int(rng.integers(4)), int(rng.choice([1, 3]))
    train, test = numbered(count, channels), numbered(tests, channels)
    images, labels = map(
        np.stack, zip(*stream(train, test, batch_size=batch_size, epochs=epochs), strict=True)
    )
    assert images.shape[1:] == (batch_size, 8, 8, channels)
    assert (images.dtype, labels.dtype) == (np.uint8, np.int32)

    filled = math.ceil(count / batch_size) * batch_size
    *shuffles, rest = np.split(labels.ravel(), filled * np.arange(1, epochs + 1))
    for shuffle in shuffles:
        assert sorted(shuffle[:count]) == list(range(count)) and (shuffle[count:] == -1).all()
    assert rest.tolist() == [*range(tests), *[-1] * (-tests % batch_size)]


def test_no_two_seeds_or_epochs_share_a_shuffle_or_a_crop():
    shuffles = {
        labels.tobytes()
        for seed in range(3)
        for _, labels in list(stream(numbered(30), seed=seed, batch_size=30, epochs=3))[:3]
    }
    assert len(shuffles) == 9
    one_image = numbered(1).subset(np.zeros(20, int))
    crops = [images for s in range(2) for images, _ in list(stream(one_image, seed=s))[:4]]
    assert len({crop.tobytes() for crop in np.concatenate(crops)}) > 70


def test_a_batch_depends_on_neither_the_first_step_nor_the_threads(monkeypatch):
    train = numbered(25)
    whole = list(stream(train))
    for first_step in range(len(whole) + 2):
        monkeypatch.setattr(os, "cpu_count", lambda threads=first_step + 1: threads)
        np.testing.assert_equal(list(stream(train, first_step=first_step)), whole[first_step:])


def test_it_reads_two_batches_ahead_and_none_behind_and_stops_when_closed():
    train, reads = watched(numbered(100))
    before = set(threading.enumerate())
    batches = stream(train, epochs=10**6, first_step=10**6 + 3)
    next(batches)
    deadline = time.monotonic() + 30
    while len(reads) < 30 and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.1)
    assert len(reads) == 30

    threads = set(threading.enumerate()) - before
    batches.close()
    for thread in threads:
        thread.join(30)
    assert threads and not any(thread.is_alive() for thread in threads)


@pytest.mark.parametrize("side", [32, 20])
def test_without_crops_images_are_those_of_load_images(side):
    sample = open_catalogue("cifar10-sample", None, "test").subset(np.arange(30))
    expected = load_images(split="test", image_size=side).images[:30]
    (shuffled, _), (in_order, _) = stream(
        sample, batch_size=30, epochs=1, side=side, resized_crop=False
    )
    np.testing.assert_array_equal(in_order, expected)
    assert sorted(map(bytes, shuffled)) == sorted(map(bytes, expected))


def test_a_cut_or_vanished_file_raises_a_plain_user_error(tmp_path):
    for name in "ab":
        (tmp_path / "train" / name).mkdir(parents=True)
        Image.effect_noise((64, 64), 50).save(file := tmp_path / "train" / name / "1.jpg")
    train = open_catalogue("imagenet", tmp_path, "train")
    for damage in (lambda: os.truncate(file, 900), file.unlink):
        damage()
        with pytest.raises(UserError, match=r"^Cannot \w+ \S+b/1\.jpg") as caught:
            list(stream(train))
        assert caught.type is UserError and "\n" not in str(caught.value)


def test_without_grain_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "grain", None)
    with pytest.raises(UserError, match="pip install grain"):
        require_grain()
