"""The official layouts, shrunk to a few images in each file."""

import dataclasses
import functools
import hashlib
import http.server
import pickle
import shutil
import threading

import numpy as np
import pytest

from beta_darts_jax import UserError, load_images
from beta_darts_jax.data.download import Download
from beta_darts_jax.data.official import CIFAR10, CIFAR100, IMAGENET16, OFFICIAL

RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.integers(256, size=(20, 32, 32, 3), dtype=np.uint8), RNG.integers(10, size=20)
ROWS = IMAGES.transpose(0, 3, 1, 2).reshape(20, -1)


@pytest.fixture(autouse=True)
def shrunk(monkeypatch):
    for spec in (CIFAR10, CIFAR100, IMAGENET16):
        small = dataclasses.replace(spec, counts={"train": 20, "test": 4}, download=None)
        monkeypatch.setitem(OFFICIAL, spec.name, small)


def write_cifar10(root, layout):
    folder = root / f"cifar-10-batches-{layout}"
    folder.mkdir(parents=True)
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    for name, start in zip(names, [0, 4, 8, 12, 16, 2], strict=True):
        rows, labels = ROWS[start : start + 4], LABELS[start : start + 4]
        if layout == "bin":
            (folder / f"{name}.bin").write_bytes(np.c_[labels, rows].astype(np.uint8).tobytes())
        else:
            (folder / name).write_bytes(pickle.dumps({b"data": rows, b"labels": labels.tolist()}))
    return folder


def pack(folder, name, kind="gztar"):
    archive = shutil.make_archive(folder.parent / name, kind, folder.parent, folder.name)
    shutil.rmtree(folder)
    return folder.parent / archive


def assert_loads(location, name="cifar10"):
    loaded = load_images(name, location)
    np.testing.assert_array_equal(loaded.images, IMAGES)
    np.testing.assert_array_equal(loaded.labels, LABELS)
    return loaded


def test_every_layout_and_location_gives_the_same_images(tmp_path):
    fingerprints = set()
    for layout, kind in (("bin", "gztar"), ("py", "zip")):
        root = tmp_path / layout
        folder = write_cifar10(root, layout)
        fingerprints |= {assert_loads(place).fingerprint for place in (folder, root)}
        archive = pack(folder, "cifar-10-any", kind)
        fingerprints |= {assert_loads(place).fingerprint for place in (archive, root)}
        np.testing.assert_array_equal(
            load_images("cifar10", root, split="test").images, IMAGES[2:6]
        )
    assert len(fingerprints) == 1


def test_a_shared_root_under_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    write_cifar10(tmp_path / "data" / "CIFAR10", "py")
    (tmp_path / "data" / "another-set").mkdir()
    (tmp_path / "data" / "another-set" / "data_batch_1").write_text("unrelated")
    assert_loads("~/data")


def test_python_2_pickles(tmp_path):
    def text(content):
        return b"T" + len(content).to_bytes(4, "little") + content

    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"  # noqa: E501
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x14M\x00\x0c\x86" + dtype + b"\x89" + text(ROWS.tobytes()) + b"tb"
    )
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in LABELS) + b"e"
    entries = text(b"data") + array + text(b"fine_labels") + labels
    (tmp_path / "train").write_bytes(b"\x80\x02}(" + entries + b"u.")
    assert assert_loads(tmp_path, "cifar100").classes == 100


def test_cifar100_binary_takes_the_fine_label(tmp_path):
    (tmp_path / "train.bin").write_bytes(np.c_[LABELS + 1, LABELS, ROWS].astype(np.uint8).tobytes())
    assert_loads(tmp_path, "cifar100")


def test_imagenet16_keeps_the_first_120_classes_in_file_order(tmp_path):
    small = IMAGES[:, :16, :16]
    for n in range(10):
        rows = small[[2 * n, 0, 2 * n + 1]].transpose(0, 3, 1, 2).reshape(3, -1)
        content = pickle.dumps({"data": rows, "labels": [n + 1, 121, 120]}, 2)
        (tmp_path / f"train_data_batch_{n + 1}").write_bytes(content)
    loaded = load_images("imagenet16-120", tmp_path)
    np.testing.assert_array_equal(loaded.images, small)
    assert loaded.labels.tolist() == [label for n in range(10) for label in (n, 119)]


@pytest.mark.parametrize(
    ("layout", "damage", "named"),
    [
        ("bin", lambda b: b[:-1], r"data_batch_3.bin has 12,291 bytes"),
        ("bin", lambda b: b[:3073], r"data_batch_3.bin has 3,073 bytes"),
        ("bin", lambda b: b"\x20" + b[1:], "labels outside 0 to 9"),
        ("py", lambda b: b[:500], "data_batch_3 is truncated"),
        ("py", lambda b: b"<html>Not found</html>", "data_batch_3 is truncated or is the wrong"),
        ("py", lambda b: pickle.dumps({"data": ROWS[:4, :768], "labels": [0] * 4}), "not part of"),
        ("py", lambda b: pickle.dumps({"data": ROWS[:3], "labels": [0] * 3}), "holds 19 train"),
        ("py", None, "lacks data_batch_3"),
    ],
)
def test_truncated_or_wrong_files_are_named(tmp_path, layout, damage, named):
    (path,) = write_cifar10(tmp_path, layout).glob("data_batch_3*")
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(UserError, match=named):
        load_images("cifar10", tmp_path)


@pytest.mark.parametrize("damage", [lambda b: b[:-9000], lambda b: b[:9000] + b"\0\0" + b[9002:]])
def test_a_damaged_archive_is_named(tmp_path, damage):
    archive = pack(write_cifar10(tmp_path, "bin"), "cifar-10-binary")
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(UserError, match=r"Cannot read .*cifar-10-binary\.tar\.gz"):
        load_images("cifar10", tmp_path)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves CIFAR-10's archive on loopback; yields the server and the archive."""
    archive = pack(write_cifar10(tmp_path / "site", "bin"), "cifar-10-binary")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        url = f"http://127.0.0.1:{httpd.server_port}/{archive.name}"
        download = Download(url, hashlib.sha256(archive.read_bytes()).hexdigest())
        OFFICIAL["cifar10"] = dataclasses.replace(OFFICIAL["cifar10"], download=download)
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield httpd, archive
        httpd.shutdown()


def test_cifar_downloads_once_with_a_progress_bar(server, empty_home, capsys):
    assert_loads(None)
    assert "100%" in capsys.readouterr().err
    server[1].unlink()
    assert_loads(None)


@pytest.mark.parametrize("fault", ["checksum", "404", "ConnectionError"])
def test_a_failed_download_says_which_file_goes_where(server, empty_home, fault):
    httpd, archive = server
    if fault == "checksum":
        archive.write_bytes(archive.read_bytes()[:-1])
    elif fault == "404":
        archive.unlink()
    else:
        httpd.shutdown()
        httpd.server_close()
    with pytest.raises(UserError, match=fault) as raised:
        load_images("cifar10")
    assert str(empty_home / "datasets" / "cifar-10-binary.tar.gz") in str(raised.value)
    assert not list((empty_home / "datasets").iterdir())
