import io
import json
import os
import shutil
import struct
import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import Image

from beta_darts_jax import UserError, load_images
from beta_darts_jax.api.data import summarize_data
from beta_darts_jax.cli.main import main
from beta_darts_jax.config.spaces import DEFAULT_SPACE
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.data.array_values import as_pixels
from beta_darts_jax.data.arrays import as_source, from_arrays
from beta_darts_jax.data.inputs import describe_decoding, read_inputs
from beta_darts_jax.data.search_sets import SearchSet
from beta_darts_jax.data.training_sets import TrainingSets
from beta_darts_jax.reports.contact_sheet import caption

IMAGES = np.random.default_rng(0).integers(256, size=(40, 8, 8, 3), dtype=np.uint8)
IMAGES[:, 0, 0] = np.arange(40)[:, None]  # Each image knows its index.
LABELS = np.repeat([0, 1], [30, 10])
NAMES = np.array(["café", "猫"])[LABELS]
FILES = [f"{name}/{index}.png" for index, name in enumerate(NAMES)]


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(path, **options)


def write(root, files, images=IMAGES):
    for file, pixels in zip(files, images, strict=False):
        save(root / file, pixels)
    return root


def manifest(root, *rows, header="path,label"):
    (root / "list.csv").write_text("\n".join([header, *(",".join(map(str, r)) for r in rows)]))
    return root / "list.csv"


def npz(root, **arrays):
    np.savez(root / "set.npz", **arrays)
    return root / "set.npz"


def sets(source, **settings):
    return TrainingSets.of(TrainConfig(architecture="", data=source, **settings), DEFAULT_SPACE)


def members(source, **settings):
    return [set(each.images[:, 0, 0, 0].tolist()) for each in sets(source, **settings).in_memory]


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "set", FILES)


def test_every_form_and_order_of_the_same_images_gives_the_same_search(folder, tmp_path):
    order = np.random.default_rng(1).permutation(40)
    sources = [
        folder,
        manifest(tmp_path, *((f"set/{FILES[i]}", NAMES[i]) for i in order)),
        npz(tmp_path, x=IMAGES[order], y=NAMES[order, None]),
        from_arrays(np.moveaxis(IMAGES, 3, 1) / 255, np.eye(2)[LABELS], class_names=["café", "猫"]),
        as_source((IMAGES.astype(np.float32), NAMES.astype(object))),
    ]
    opened = [SearchSet.open(str(source)) for source in sources]
    assert len({each.split_fingerprint for each in opened}) == 1
    for each in opened:
        np.testing.assert_array_equal(each.in_memory.images, opened[0].in_memory.images)
        assert each.catalogue.class_names == ("café", "猫")
        assert each.catalogue.labels.tolist() == LABELS[each.in_memory.images[:, 0, 0, 0]].tolist()
    assert sets(folder, image_size=12, holdout=0.3).split_fingerprint == opened[0].split_fingerprint
    assert sets(folder, test_share=0.3).split_fingerprint != opened[0].split_fingerprint


def test_a_sorted_file_is_stratified_and_nothing_sees_the_test_set(folder):
    (train, test), (kept, held) = members(folder), members(folder, holdout=0.25)
    search = SearchSet.open(str(folder))
    for_weights, for_alpha = np.split(search.in_memory.images[:, 0, 0, 0], [search.boundary])
    assert train | test == set(range(40)) and train == kept | held == {*for_weights, *for_alpha}
    counts = [np.bincount(LABELS[list(part)]).tolist() for part in (test, held, kept, for_alpha)]
    assert counts == [[6, 2], [6, 2], [18, 6], [12, 4]]
    for each, part in ((search, train), (sets(folder, holdout=0.25), kept)):
        expected = IMAGES[list(part)].mean((0, 1, 2)) / 255
        assert each.preprocessing.mean == pytest.approx(expected, abs=1e-6)
        assert not each.preprocessing.flip


def test_groups_and_copies_stay_on_one_side():
    groups = np.arange(40) // 2
    source = from_arrays(IMAGES, LABELS, groups=groups)
    search, test = SearchSet.open(source), sets(source)
    sides = [*np.split(search.in_memory.images, [search.boundary]), test.in_memory[1].images]
    assert sum(len(set(groups[side[:, 0, 0, 0]])) for side in sides) == 20
    assert set(np.unique(test.scored_groups, return_counts=True)[1]) == {2}
    train, held = members(from_arrays(np.tile(IMAGES, (2, 1, 1, 1)), np.tile(LABELS, 2)))
    assert (len(train), len(held)) == (32, 8)


def test_a_hot_pixel_that_would_flatten_16_bit_images_is_refused():
    images = np.random.default_rng(0).integers(1024, size=(40, 8, 8), dtype=np.uint16)
    images[7, 0, 0] = 65535
    with pytest.raises(UserError, match=r"only 4 of 256 levels, as .*7.* reaches 65,535"):
        sets(from_arrays(images, LABELS, splits=["test"] * 5 + ["train"] * 35))


def test_case_parts_no_group_and_no_class_but_a_letter():
    groups = [f"{'pP'[n % 2]}{n // 2}" for n in range(40)]
    test = sets(from_arrays(IMAGES, ["a", "A"] * 20, groups=groups))
    assert set(np.unique(test.scored_groups, return_counts=True)[1]) == {2}
    with pytest.raises(UserError, match="'Cat' and 'cat'"):
        sets(from_arrays(IMAGES, ["cat", "Cat", "dog", "dog"] * 10))


@pytest.mark.parametrize("names", [("train", "val", "test"), ("Training", "VALID", "test_set")])
def test_given_splits_are_respected(tmp_path, names):
    given = [{i for i in range(40) if max(0, i % 5 - 2) == split} for split in range(3)]
    splits = [names[max(0, i % 5 - 2)] for i in range(40)]
    root = write(tmp_path / "set", map("{}/{}".format, splits, FILES, strict=True))
    keyed = {
        key: values[sorted(part)]
        for name, part in zip(names, given, strict=True)
        for key, values in {
            f"X_{name[:-4] if '_' in name else name}": IMAGES,
            f"{name.split('_')[0]}_labels": LABELS,
        }.items()
    }
    for source in (root, as_source(keyed), from_arrays(IMAGES, LABELS, splits=splits)):
        assert members(source) == given[::2] and members(source, score_on="valid") == given[:2]
    with pytest.raises(UserError, match="test_share has no effect"):
        sets(root, test_share=0.1)
    shutil.rmtree(root / names[2])
    assert members(root) == given[:2]
    with pytest.raises(UserError, match="--holdout"):
        sets(root, score_on="valid")


def test_a_class_may_be_called_train_and_is_one_in_any_unicode_form(tmp_path):
    write(tmp_path / "a", (f"{('car', 'train')[n % 2]}/{n}.PNG" for n in range(8)))
    assert sets(tmp_path / "a").train.class_names == ("car", "train")
    parted = unicodedata.normalize("NFD", "café")
    write(tmp_path / "b", ["train/café/1.png", "train/thé/1.png", f"test/{parted}/1.png"])
    assert sets(tmp_path / "b").scored.labels.tolist() == [0]
    numbered = load_images(from_arrays(IMAGES, np.array([10.0, 9.0])[LABELS]))
    assert numbered.class_names == ("9", "10") and numbered.labels[0] == 1


def test_a_manifest_from_excel_equals_a_clean_one(folder):
    rows = [(file, LABELS[i], f"p{i // 2}") for i, file in enumerate(FILES)]
    clean = SearchSet.open(str(manifest(folder, *rows, header="path,label,group")))
    lines = [f"{group};{label},0; {file};".replace("/", "\\") for file, label, group in rows]
    text = "\r\n".join(["Patient ID;CLASS;File Name;Notes", *lines[:9], ";;;", "", *lines[9:]])
    (folder / "Excel.CSV").write_bytes(text.encode("utf-8-sig"))
    assert SearchSet.open(str(folder / "Excel.CSV")).fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "no header"),
        ("path,label", "holds no image"),
        ("path,label\ncafé/0.png,", "line 2: It has no label"),
        ("path,label\ncafé/0.png,#REF!", "line 2: label is #REF!"),
        ("path,label,split\ncafé/0.png,a,later", "line 2: The split is 'later'"),
        ("path,label\ncafé/0.png,a\ncafé/0.png,b", "both 'a' and 'b'"),
        ("path,label\ncafé/0.png,a\nx.png,b\ncafé,b", r"2 of 3 images.*\n.*x.png.*not a file"),
        ("path,label\ncafé/0.png,a\ncafé/1.png,a", "only the class 'a'"),
        ("path,label\ncafé/0.png,a\ncafé/1.png,b", "too few images or groups"),
        ("path,label,split\ncafé/0.png,a,train\ncafé/1.png,b,test", "'b', which train lacks"),
        (
            "file,label,group,split\ncafé/0.png,a,P,train\ncafé/1.png,b,Q,train\ncafé/2.png,a,P,val",
            "'P' in train and valid",
        ),
        ("path,label\ncafé/0.png,a".encode("cp1252"), "not UTF-8"),
    ],
    ids=lambda _: "",
)
def test_a_wrong_manifest_is_explained(folder, text, message):
    (folder / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(UserError, match=message):
        load_images(folder / "list.csv")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "no class folders"),
        (["1.png"], "is in no class folder"),
        (["train/1.png", "test/1.png"], "is in no class folder"),
        (["seg_train/a/1.png", "seg_test/a/1.png"], "has no train/ folder"),
        (["train/a/1.png", "val/a/1.png", "validation/a/1.png"], "the same split"),
        (["a/train/1.png", "a/test/1.png", "b/train/1.png"], "a holds splits"),
    ],
)
def test_a_wrong_folder_is_explained(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        load_images(write(tmp_path, files))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.zeros((40, 8, 8, 8))}, "3-D volumes"),
        ({"images": np.zeros((40, 64))}, "reshape"),
        ({"images": IMAGES / 128 - 1}, "values from -1 to"),
        ({"images": IMAGES / 128}, "values from 0 to 1.99"),
        ({"images": np.where(IMAGES, IMAGES, np.nan)}, "nan"),
        ({"labels": np.ones((40, 14))}, "multi-label"),
        ({"labels": LABELS[1:]}, "each of 40 images"),
        ({"labels": LABELS / 2}, "holds 0.5"),
        ({"labels": np.array([None] * 40)}, "Python objects"),
        ({"class_names": ["only"]}, "the label 1"),
        ({"x_test": IMAGES}, "each split needs images and labels"),
    ],
)
def test_wrong_arrays_are_explained(tmp_path, arrays, message):
    with pytest.raises(UserError, match=message):
        load_images(npz(tmp_path, **{"images": IMAGES, "labels": LABELS} | arrays))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((10**6, 99, 99), "limit is 4 GiB"),
        ((10**7, 8, 8), "2,000,000 images"),
        ((9, 8, 8), "again"),
    ],
)
def test_an_npz_is_judged_by_its_headers(tmp_path, shape, message):
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    with zipfile.ZipFile(path := npz(tmp_path, labels=LABELS), "a") as archive:
        archive.writestr("images.npy", file.getvalue())
    with pytest.raises(UserError, match=message):
        load_images(path)


def test_arrays_are_stored_privately_under_their_content(empty_home):
    path = as_source(((IMAGES[::2], LABELS[::2]), (IMAGES[1::2], LABELS[1::2])))
    assert members(path) == [set(range(0, 40, 2)), set(range(1, 40, 2))]
    assert as_source(dict(np.load(path))) == path != as_source((IMAGES, LABELS))
    assert not (empty_home / "arrays").stat().st_mode & 0o077
    for wrong in (IMAGES, ([IMAGES[0], IMAGES[1, 1:]], [0, 1]), (IMAGES[:2], ["a", None])):
        with pytest.raises(UserError):
            as_source(wrong)


def test_all_unreadable_images_are_counted_and_litter_is_not(folder):
    for file in [*FILES[:5], "café/Thumbs.db", ".DS_Store"]:
        (folder / file).write_bytes(b"")
    with pytest.raises(UserError, match=r"^5 of 40 images cannot be read.*\n.*/0\.png"):
        load_images(folder)


def test_12_bit_files_share_one_scale_which_new_inputs_get_too(tmp_path):
    deep = IMAGES[..., 0].astype(np.uint16) * 16
    deep[1] //= 4  # A dark image must stay dark.
    loaded = sets(write(tmp_path, FILES, deep))
    assert loaded.shape == (8, 8, 1) and loaded.preprocessing.bit_depth == 12
    expected = {bytes((image // 16).astype(np.uint8)) for image in deep}
    assert {bytes(image) for each in loaded.in_memory for image in each.images} == expected
    assert (
        set(map(bytes, read_inputs([tmp_path], loaded.shape, loaded.preprocessing, False)[1]))
        == expected
    )
    assert "by 16," in describe_decoding(loaded.shape, loaded.preprocessing, False)


@pytest.mark.parametrize("resized_crop", [False, True])
def test_new_inputs_are_decoded_as_the_scored_images_were(tmp_path, resized_crop):
    rng, exif = np.random.default_rng(0), Image.Exif()
    exif[0x0112] = 6
    for number, mode in enumerate(["RGB", "RGBA", "P", "L", "LA", "1", "CMYK", "RGB"] * 2):
        pixels = rng.integers(256, size=(*rng.integers(9, 40, 2), 4), dtype=np.uint8)
        name = f"{number % 2}/{number}.{'JPG' if number % 8 > 5 else 'png'}"
        options = {"exif": exif} if number % 8 == 7 else {}
        save(
            tmp_path / ("train", "test")[number // 8] / name,
            Image.fromarray(pixels).convert(mode),
            **options,
        )
    loaded = sets(tmp_path, resized_crop=resized_crop)
    ((scored, _),) = loaded.stream(seed=0, batch_size=8, epochs=0)
    names, images = read_inputs(
        [tmp_path / "test"], loaded.shape, loaded.preprocessing, resized_crop
    )
    assert len(names) == 8 and sorted(map(bytes, images)) == sorted(map(bytes, scored))


@pytest.mark.parametrize(
    ("size", "space", "side"),
    [
        ((5, 5), "darts", 8),
        ((20, 45), "darts", 32),
        ((99, 99), "darts", 112),
        ((9, 9), "mobilenet", 32),
        ((400, 300), "darts", 224),
    ],
)
def test_the_default_size_is_the_typical_one_and_grey_stays_grey(size, space, side):
    grey = np.broadcast_to(IMAGES[::4, :1, :1], (10, *size, 3))
    assert summarize_data((grey, LABELS[::4]), space=space).image_shape == (side, side, 1)


def test_a_part_of_cifar10_equals_the_sample():
    sample, test = load_images(), load_images(split="test")
    source = as_source(((sample.images, sample.labels), (test.images, test.labels)))
    like = SearchSet.open(source, data_like="cifar10")
    assert (like.fingerprint, like.fraction, like.boundary) == (sample.fingerprint, 0.02, None)
    np.testing.assert_array_equal(
        sets(source, data_like="cifar10").in_memory[1].images, test.images
    )
    part = SearchSet.open(from_arrays(IMAGES, 7 * LABELS), data_like="cifar10")
    assert (part.count, part.classes, set(part.catalogue.labels)) == (40, 10, {0, 7})
    with pytest.raises(UserError, match="for your own images"):
        SearchSet.open("cifar10-sample", data_like="cifar10")


def test_the_cache_spares_decoding_follows_changes_and_survives_damage(
    folder, empty_home, monkeypatch
):
    before = SearchSet.open(str(folder)).fingerprint
    with monkeypatch.context() as patch:
        patch.delattr(Image, "open")
        assert SearchSet.open(str(folder)).fingerprint == before
    for entry in (entries := list((empty_home / "images").iterdir())):
        os.truncate(entry, 200)
    assert SearchSet.open(str(folder)).fingerprint == before
    save(folder / FILES[0], 255 - IMAGES[0])
    assert 255 in set.union(*members(folder))
    after = list((empty_home / "images").iterdir())
    assert len(after) == len(entries) and not set(after) & set(entries)
    assert not (empty_home / "images").stat().st_mode & 0o077


@pytest.mark.filterwarnings("error")
def test_the_summary_counts_and_names_copies_and_guards_files(tmp_path, capsys):
    root = write(tmp_path / "set", (f"train/{file}" for file in FILES))
    write(root, ["test/猫/copy.png"])
    command = ["data", str(root), "--sheet", str(tmp_path / "sheet.png")]
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert {k: v["per_class"] for k, v in found["splits"].items()} == {
        "train": [30, 10],
        "test": [0, 1],
    }
    assert (found["native_sizes"], found["modes"]) == ({"8×8": 41}, {"RGB": 41})
    assert found["duplicates_across_splits"]["images"] == found["conflicting_labels"]["images"] == 2
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 10

    assert main(command) == 2 and main([*command[:3], str(root / "sheet.png")]) == 2
    assert main([*command, "--overwrite"]) == 0
    assert "copy.png (test, 猫) = " in capsys.readouterr().out
    sets(root)
    assert "identical copy with another label" in capsys.readouterr().err


def test_copies_of_held_out_images_are_neither_trained_on_nor_chosen_by(capsys):
    parts = {"train": np.r_[0:20, 28:36], "val": np.r_[18:24, 36:38], "test": np.r_[22:30, 37:40]}
    keyed = {f"x_{name}": IMAGES[part] for name, part in parts.items()}
    source = as_source(keyed | {f"y_{name}": LABELS[part] for name, part in parts.items()})
    train, test = members(source)
    assert train == {*range(18), *range(30, 36)} and test == set(parts["test"])
    assert members(source, score_on="valid") == [train, {18, 19, 20, 21, 36}]
    assert set(SearchSet.open(source).in_memory.images[:, 0, 0, 0]) == train
    assert "7 images" in capsys.readouterr().err and summarize_data(source).left_out == 7
    with pytest.raises(UserError, match="is also held out"):
        sets(as_source(((IMAGES, LABELS), (IMAGES, LABELS))))


def test_held_out_images_decide_neither_depth_nor_colour():
    def with_test(images):
        return as_source(((grey[::2], LABELS[::2]), (images, LABELS[1::2])))

    grey, tested = IMAGES[..., :1].astype(np.uint16) * 16, IMAGES[1::2].astype(np.uint16) * 16
    tested[0, 4, 4] = 65_535
    plain, mixed = sets(with_test(grey[1::2])), sets(with_test(tested))
    assert mixed.shape == (8, 8, 1) and mixed.preprocessing.tones == plain.preprocessing.tones
    assert mixed.train.fingerprint == plain.train.fingerprint
    assert mixed.in_memory[1].images[0, 4, 4] == 255
    with pytest.raises(UserError, match=r"x_test\[0\] .* have 12 bits"):
        sets(with_test(grey[1::2] * 16), resized_crop=True)


def test_scored_images_keep_their_order_and_are_named():
    scored = sets(source := from_arrays(IMAGES, LABELS))
    indices = scored.in_memory[1].images[:, 0, 0, 0].tolist()
    assert indices == sorted(indices)
    assert scored.scored_names == [f"images[{index}] in {source}" for index in indices]


def test_a_name_that_no_font_has_leaves_the_number():
    assert [caption(3, name)[0] for name in ("кот", "\U000e0fff")] == ["class 3: кот", "class 3"]


@pytest.mark.parametrize(
    ("header", "last", "message"),
    [
        ("path,label,notes,more", ['"big lesion', ""], "line 31: .* check its quotes"),
        ("path,label,patient_id,group", ["7", "treated"], "may each be the group"),
    ],
)
def test_a_manifest_that_could_lose_or_leak_images_is_refused(folder, header, last, message):
    rows = [
        [file, name, index, "x"]
        for index, (file, name) in enumerate(zip(FILES, NAMES, strict=True))
    ]
    rows[29][2:] = last
    with pytest.raises(UserError, match=message):
        sets(manifest(folder, *rows, header=header))


def test_columns_that_may_be_groups_and_groups_that_share_images_are_noted(tmp_path, capsys):
    write(tmp_path, FILES, [IMAGES[0], *IMAGES])
    rows = zip(FILES, NAMES, range(40), range(40), strict=True)
    sets(manifest(tmp_path, *rows, header="path,label,group,is_valid"))
    notes = capsys.readouterr().err
    assert "no split column. If one of ['is_valid']" in notes and "2 groups of" in notes
    sets(manifest(tmp_path, *zip(FILES, NAMES, [""] * 40, strict=True), header="path,label,group"))
    assert "have no group" in capsys.readouterr().err


@pytest.mark.parametrize("tops", [("catsTrain", "catsTest"), ("train", "bus")])
def test_folders_that_may_be_splits_or_classes_are_refused(tmp_path, tops):
    write(tmp_path, [f"{top}/{name}/{n}.png" for top in tops for name in "ab" for n in range(5)])
    with pytest.raises(UserError, match=r"seems to hold splits|may be a split"):
        sets(tmp_path)


def test_a_class_folder_that_is_not_utf8_keeps_a_printable_name(tmp_path):
    write(tmp_path, [file.replace("café", os.fsdecode(b"caf\xe9")) for file in FILES])
    assert sets(tmp_path).train.class_names == ("caf\\xe9", "猫")


def test_floats_may_overshoot_their_range_a_little(tmp_path):
    for top in (1, 255):
        images = IMAGES / 255 * top
        images[0, 1, 1, 0], expected = 1.005 * top, IMAGES.copy()
        expected[0, 1, 1, 0] = 255
        np.testing.assert_array_equal(as_pixels("images", images), expected, strict=True)


def test_a_model_of_8_bits_takes_a_deep_image_only_if_its_scale_is_known(folder, tmp_path_factory):
    steps, new = sets(folder).preprocessing, tmp_path_factory.mktemp("new")
    save(new / "full.png", np.full((8, 8), 200 * 257, np.uint16))
    save(new / "negative.tif", np.full((8, 8), 55 * 257, np.uint16))
    content = (new / "negative.tif").read_bytes()
    black_is_zero = struct.pack("<HHIH", 262, 3, 1, 1)
    (new / "negative.tif").write_bytes(content.replace(black_is_zero, black_is_zero[:8] + bytes(2)))
    assert (read_inputs(new, (8, 8, 3), steps, False)[1] == 200).all()
    save(new / "twelve.png", np.full((8, 8), 3000, np.uint16))
    with pytest.raises(UserError, match=r"twelve\.png reaches 3,000.* end at 255"):
        read_inputs(new, (8, 8, 3), steps, False)
