"""Every damaged genotype, benchmark file or data file gives a result or a clear error."""

import bz2
import dataclasses
import gzip
import io
import json
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

import beta_darts_jax as bd
from beta_darts_jax.benchmarks import nasbench101, nasbench201
from beta_darts_jax.data.decoding import FORMATS, Example, decode, decode_native
from beta_darts_jax.data.official import CIFAR100, read_official
from beta_darts_jax.formats import tfrecord
from tests.benchmarks import test_importing as table_201
from tests.benchmarks import test_nasbench101_table as table_101
from tests.faults.fuzzing import fuzz, through
from tests.genotypes.test_spaces import EXAMPLES

pytestmark = [pytest.mark.usefixtures("empty_home"), pytest.mark.filterwarnings("ignore:::PIL")]
IMAGES = np.random.default_rng(0).integers(256, size=(12, 4, 4), dtype=np.uint8)
LABELS = np.arange(12) % 2
SMALL_CIFAR = dataclasses.replace(CIFAR100, counts={"train": 12}, side=1, download=None)
ROWS = IMAGES[:, 0, :3].copy()
BATCH = {"filenames": ["a.png", "b.png"], "data": ROWS, "fine_labels": LABELS.tolist()}


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()


def tarred(name, content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        member = tarfile.TarInfo(name)
        member.size, member.mtime = len(content), 0.5  # The fraction adds a PAX header.
        tar.addfile(member, io.BytesIO(content))
    return file.getvalue().rstrip(b"\0") + bytes(1024)


@pytest.mark.parametrize("example", dict.fromkeys(EXAMPLES.values()), ids=lambda each: each.space)
def test_genotypes(example, effort):
    def read(content):
        genotype = bd.parse_genotype(content.decode(errors="surrogateescape"))
        assert bd.parse_genotype(str(genotype)) == genotype and genotype.graphs()

    for text in {str(example), json.dumps(example.to_json())}:
        fuzz(read, text.encode(), 200 * effort)


def short_record():
    record = table_201.record(table_201.BEST, 1, [0, 0, 0])
    for trial in record["all_results"].values():
        trial["eval_acc1es"] = {"ori-test@199": 70.0, "x-test@199": 50.0}
    return record


RECORD = pickle.dumps({"200": short_record()}, 4)
PTH = table_201.legacy_pth({"arch2infos": {0: {"full": short_record()}}})
BENCHMARK_FILES = {
    "201.csv": (table_201.CSV.encode(), bytes),
    "201.csv.gz": (gzip.compress(table_201.CSV.encode(), mtime=0), bytes),
    "101.csv": (table_101.spreadsheet(), bytes),
    "old.pth": (PTH, bytes),
    "new.pth": (zipped({"a/data.pkl": RECORD}), bytes),
    "framed.pickle": (RECORD, bytes),
    "whole.pickle.pbz2": (bz2.compress(RECORD), bytes),
    "folder.tar": (tarred("a/000000.pickle.pbz2", bz2.compress(RECORD)), bytes),
    "record.zip": (RECORD, lambda content: zipped({"000000.pickle": content})),
    "frames.tfrecord": (table_101.GOOD["full"], bytes),
    "payload.tfrecord": (
        table_101.PAYLOADS[0],
        lambda content: table_101.framed(content, *table_101.PAYLOADS[2::2]),
    ),
}


@pytest.mark.parametrize("name", BENCHMARK_FILES)
def test_benchmark_files(name, tmp_path, effort, monkeypatch):
    def add(_, rows):
        """What the table is given; saving all of it would take most of the time."""
        assert all(0 <= value <= 100 for row in rows.values() for value in row.values() if value)
        return len(rows)

    monkeypatch.setattr(nasbench201, "add", add)
    content, pack = BENCHMARK_FILES[name]
    fuzz(through(tmp_path / name, bd.import_benchmark, pack), content, 100 * effort)


@pytest.mark.parametrize(
    ("table", "content", "cell"),
    [
        (nasbench101, table_101.spreadsheet(), table_101.SMALL),
        (nasbench201, table_201.CSV.encode(), table_201.BEST),
    ],
    ids=["101", "201"],
)
def test_an_imported_table_is_refused_or_unchanged(table, content, cell, tmp_path, effort):
    through(tmp_path / "a.csv", bd.import_benchmark)(content)
    path, expected = table.imported_path(), bd.lookup(cell).benchmark

    def read(_):
        assert bd.lookup(cell).benchmark == expected

    fuzz(through(path, read), path.read_bytes(), 10 * effort)


def test_tfrecord_frames_are_refused_or_unchanged(tmp_path, effort):
    def read(path):
        assert set(tfrecord.Records(path)) <= set(table_101.PAYLOADS)

    fuzz(through(tmp_path / "a", read), table_101.framed(*table_101.PAYLOADS), 100 * effort)


OFFICIAL_FILES = {
    **{f"{protocol}/train": pickle.dumps(BATCH, protocol) for protocol in (2, 4, 5)},
    "a/train.bin": np.c_[LABELS, LABELS, ROWS].astype(np.uint8).tobytes(),
    "a/cifar-100.zip": zipped({"train": pickle.dumps(BATCH)}),
    "a/cifar-100.tar": tarred("train", pickle.dumps(BATCH)),
    "a/cifar-100.tgz": gzip.compress(tarred("train", pickle.dumps(BATCH)), mtime=0),
}


@pytest.mark.parametrize("name", OFFICIAL_FILES)
def test_official_sets(name, tmp_path, effort):
    def read(path):
        assert read_official(SMALL_CIFAR, path.parent, "train").images.shape == (12, 1, 1, 3)

    (tmp_path / name).parent.mkdir()
    fuzz(through(tmp_path / name, read), OFFICIAL_FILES[name], 200 * effort)


ARRAYS = {"images": IMAGES / 255, "labels": LABELS, "groups": np.arange(12.0) // 2}
ARRAYS |= {"class_names": ["a", "é"], "splits": [b"train"] * 8 + [b"test"] * 4}
MEMBERS = {f"{key}.npy": saved(lambda file, a=a: np.save(file, a)) for key, a in ARRAYS.items()}


@pytest.mark.parametrize("member", [None, *MEMBERS])
def test_arrays(member, tmp_path, effort):
    pack = (lambda content: zipped(MEMBERS | {member: content})) if member else bytes
    content = MEMBERS[member] if member else zipped(MEMBERS)
    fuzz(through(tmp_path / "a.npz", bd.load_images, pack), content, 50 * effort)


def test_manifests(tmp_path, effort):
    lines = ["path,label,patient,split"]
    for index, pixels in enumerate(IMAGES):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
        lines.append(f'"{index}.png",{index % 2},{index // 2},{("train", "test")[index > 7]}')
    fuzz(through(tmp_path / "a.csv", bd.load_images), "\n".join(lines).encode(), 100 * effort)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [*((kind, "RGB") for kind in FORMATS), ("PNG", "I;16"), ("TIFF", "I;16"), ("PNG", "RGBA")],
)
def test_images(kind, mode, effort):
    def read(content):
        assert decode_native(example := Example("it", content, 0), 128).levels.size
        assert decode(example, (8, 8, 3)).dtype == np.uint8

    picture, exif = Image.fromarray(IMAGES[0]).convert(mode), Image.Exif()
    exif[0x0112] = 6
    fuzz(read, saved(lambda file: picture.save(file, kind, exif=exif)), 50 * effort)
