import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from beta_darts_jax import UserError, load_images
from beta_darts_jax.data.catalogues import open_catalogue
from beta_darts_jax.data.sources import is_own


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (5, 4), (len(name), 100, 200)).save(root / name, "bmp")


def opened(root, split="train"):
    return open_catalogue("imagenet", root, split)


def contents(catalogue):
    examples = map(catalogue.example, range(len(catalogue)))
    return [(name.rpartition("/set/")[2], label) for name, _, label in examples]


@pytest.fixture
def root(tmp_path):
    names = "train/b/2.JPEG", "train/b/1.png", "train/a/deep/é.jpg", "train/c/1.jpg", "val/c/1.jpg"
    write(tmp_path / "set", *names)
    return tmp_path / "set"


def test_both_splits_take_their_numbers_from_the_sorted_training_folders(root):
    train, test = opened(root), opened(root, "test")
    assert contents(train) == [
        ("train/a/deep/é.jpg", 0),
        ("train/b/1.png", 1),
        ("train/b/2.JPEG", 1),
        ("train/c/1.jpg", 2),
    ]
    assert contents(test) == [("val/c/1.jpg", 2)]
    assert test.class_names == train.class_names == ("a", "b", "c") and test.classes == 3


def test_imagenet_is_tested_on_val(root):
    write(root, "test/a/1.jpg", "test/a/2.jpg")
    imagenet = open_catalogue("imagenet", root, "test")
    assert len(imagenet) == 1
    assert imagenet.preprocessing.std == (0.229, 0.224, 0.225) and imagenet.preprocessing.flip


def test_litter_is_skipped_quietly_and_other_files_with_a_note(root, capsys):
    before = opened(root).fingerprint
    write(root, "train/.DS_Store", "train/a/Thumbs.db", "train/a/._x.jpg", "train/__MACOSX/1.jpg")
    assert opened(root).fingerprint == before and not capsys.readouterr().err

    write(root, "train/a/photo.heic", "train/b/.hidden.jpg", "train/c/.checkpoints/1.jpg")
    assert opened(root).fingerprint == before
    note = capsys.readouterr().err
    assert "Skipped 3 " in note and "photo.heic" in note


@pytest.mark.parametrize(
    ("change", "split", "message"),
    [
        (lambda root: shutil.rmtree(root / "train"), "train", "has no train/ folder"),
        (lambda root: shutil.rmtree(root / "val"), "test", "no val/ or validation/"),
        (lambda root: shutil.rmtree(root / "val/c"), "test", "has 0 class folders"),
        (lambda root: [shutil.rmtree(root / "train" / c) for c in "ab"], "train", "at least 2"),
        (lambda root: write(root, "val/d/1.jpg"), "test", "val/d is a class that train/ lacks"),
        (lambda root: write(root, "val/ILSVRC_1.JPEG"), "test", "ILSVRC_1.JPEG is in no class"),
        (lambda root: (root / "train/d").mkdir(), "train", "train/d holds no image"),
        (lambda root: (root / "train/a/0.jpg").touch(), "train", "0.jpg is empty"),
        (lambda root: (root / "train/a/0.jpg").symlink_to("gone"), "train", "Cannot read .*0.jpg"),
        (lambda root: (root / "train/a/loop").symlink_to("."), "train", "Cannot read .*loop"),
    ],
)
def test_a_wrong_layout_is_explained(root, change, split, message):
    change(root)
    with pytest.raises(UserError, match=message):
        opened(root, split)


def test_a_missing_or_needless_data_dir_is_explained(root):
    for source, data_dir, message in [
        ("imagenet", None, "with --data-dir"),
        ("imagenet", root / "typo", "typo has no train/"),
        (str(root), root, "leave it out"),
        (str(root / "typo"), None, "existing folder"),
    ]:
        with pytest.raises(UserError, match=message):
            open_catalogue(source, data_dir, "train")


def test_the_fingerprint_ignores_place_and_time(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "elsewhere")
    os.utime(copy / "train/b/1.png", (0, 0))
    assert opened(copy).fingerprint == opened(root).fingerprint


@pytest.mark.parametrize(
    "change",
    [
        lambda file: file.unlink(),
        lambda file: file.rename(file.parents[1] / "c" / "0.png"),
        lambda file: file.write_bytes(file.read_bytes() + b"!"),
    ],
)
def test_the_fingerprint_notices_any_file_of_many(root, change):
    write(root, *(f"train/b/{number:03}.jpg" for number in range(300)))
    before = opened(root).fingerprint
    change(root / "train/b/001.jpg")
    assert opened(root).fingerprint != before


def test_the_fingerprint_notices_other_pixels(root):
    before = opened(root).fingerprint
    Image.new("RGB", (5, 4)).save(root / "train/b/1.png", "bmp")
    assert opened(root).fingerprint != before


def test_subsets_compose_and_have_their_own_fingerprints(root):
    whole = opened(root)
    part = whole.subset(np.array([3, 0, 2]))
    assert contents(part.subset(np.array([2, 0]))) == contents(whole)[2:]
    assert part.fingerprint == whole.subset(np.array([3, 0, 2], np.int32)).fingerprint
    assert len({c.fingerprint for c in (whole, part, whole.subset(np.array([3, 0, 1])))}) == 3


def test_a_set_in_memory_is_wrapped():
    images, catalogue = load_images(split="test"), open_catalogue("cifar10-sample", None, "test")
    assert (len(catalogue), catalogue.classes, catalogue.channels) == (500, 10, 3)
    assert catalogue.preprocessing == images.preprocessing
    np.testing.assert_array_equal(catalogue.example(13).content, images.images[13])
    assert catalogue.example(13).label == 3


def test_a_name_wins_over_a_path_and_imagenet_is_never_loaded_whole():
    named = "cifar10", "cifar10-sample", "imagenet", "tfds:imagenet2012", "tfds:cifar100:3.0.2"
    assert not any(map(is_own, named))
    assert all(map(is_own, ["./cifar10", "tfds:cifar10_1", "tfds:mnist", "a.npz"]))
    with pytest.raises(UserError, match="is streamed"):
        load_images("imagenet")


def test_opening_a_catalogue_imports_neither_jax_nor_grain():
    code = "import sys, beta_darts_jax.api.data; assert not {'jax', 'grain'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
