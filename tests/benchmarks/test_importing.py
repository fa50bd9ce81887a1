import bz2
import collections
import pickle
import random
import shutil
import tracemalloc
import zipfile

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.benchmarks.nasbench201 import NasBench201Table, imported_path
from beta_darts_jax.benchmarks.nasbench201_files import read_official
from beta_darts_jax.genotypes.nasbench201 import Cell, all_cells

pytestmark = pytest.mark.usefixtures("empty_home")
FIRST, BEST = (str(Cell.parse(index)) for index in ("0", "9930"))
ACCURACIES = {FIRST: [85.5, 52.25, 26.75], BEST: [94.5, 73.5, 46.25]}  # Made up.
CSV = "arch,index,cifar10_test,cifar100_test,imagenet16_test\n" + "".join(
    f"{cell},0,{','.join(map(str, values))}\n" for cell, values in ACCURACIES.items()
)


def imported(cell):
    return [value for name, value in bd.lookup(cell).benchmark.items() if name.endswith("test")]


def assert_imports(path):
    assert bd.import_benchmark(path) == 2
    assert {cell: imported(cell) for cell in ACCURACIES} == ACCURACIES


def record(cell, epochs, accuracies):
    """Two seeds around each accuracy, among other splits, epochs and data sets."""
    wanted = {"cifar10": "ori-test", "cifar100": "x-test", "ImageNet16-120": "x-test"}
    trials = {}
    for data_set, accuracy in zip([*wanted, "cifar10-valid"], [*accuracies, 1], strict=True):
        for seed, change in ((777, -0.5), (888, 0.5)):
            splits = ("ori-test", "x-valid", "x-test")
            scores = {f"{split}@{epoch}": 1.0 for split in splits for epoch in range(epochs)}
            scores[f"{wanted.get(data_set, 'ori-test')}@{epochs - 1}"] = accuracy + change
            trials[data_set, seed] = {"eval_acc1es": scores, "latency": [np.float64(0.01)]}
    return {"arch_index": 0, "arch_str": cell, "all_results": trials, "dataset_seed": {}}


def results(cell, keys, accuracies=None):
    lengths = zip(keys, (12, 200), strict=True)
    values = accuracies or ACCURACIES[cell]
    return collections.OrderedDict((key, record(cell, n, values)) for key, n in lengths)


def whole(keys):
    infos = {index: results(cell, keys) for index, cell in enumerate(ACCURACIES)}
    return {"meta_archs": list(ACCURACIES), "arch2infos": infos, "evaluated_indexes": {0, 1}}


def legacy_pth(content):
    parts = [0x1950A86A20F9469CFC6C, 1001, {"little_endian": True, "protocol_version": 1001}]
    return b"".join(pickle.dumps(part, 2) for part in [*parts, content, []])


def test_the_bundled_table_matches_the_paper():
    best = bd.lookup(BEST)
    valid = [best.benchmark[f"{name}_valid"] for name in ("cifar10", "cifar100", "imagenet16")]
    assert valid == pytest.approx([91.55, 73.49, 46.37], abs=0.005)
    assert (best.rank["cifar100_valid"], best.benchmark["cifar10_test"]) == (1, None)
    assert bd.lookup(1835).benchmark["cifar10_valid"] == pytest.approx(39.77, abs=0.005)
    assert best.baselines["optimum"]["cifar10_valid"] == pytest.approx(91.61, abs=0.005)
    assert best.baselines["all_conv_3x3"]["cifar10_valid"] == pytest.approx(90.20, abs=0.005)


def test_old_and_new_pth_files(tmp_path):
    (tmp_path / "old.pth").write_bytes(legacy_pth(whole(["less", "full"])))
    assert_imports(tmp_path / "old.pth")
    imported_path().unlink()
    with zipfile.ZipFile(tmp_path / "new.pth", "w") as archive:
        archive.writestr("new/data.pkl", pickle.dumps(whole(["less", "full"]), 2))
    assert_imports(tmp_path / "new.pth")


def test_the_single_nats_file(tmp_path):
    (tmp_path / "a.pickle.pbz2").write_bytes(bz2.compress(pickle.dumps(whole(["12", "200"]), 4)))
    assert_imports(tmp_path / "a.pickle.pbz2")


@pytest.mark.parametrize("packed", [False, True])
def test_the_nats_folder(tmp_path, packed):
    folder = tmp_path / "simple"
    folder.mkdir()
    for index, cell in enumerate(ACCURACIES):
        content = bz2.compress(pickle.dumps(results(cell, ["12", "200"])))
        (folder / f"{index:06}.pickle.pbz2").write_bytes(content)
    (folder / "._000000.pickle.pbz2").write_bytes(b"left by macOS")
    assert_imports(shutil.make_archive(folder, "tar", tmp_path, "simple") if packed else folder)


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(count):
        cells = random.Random(0).sample(list(map(str, all_cells())), count)
        infos = {i: results(cell, ["less", "full"], [1, 2, 3]) for i, cell in enumerate(cells)}
        path = tmp_path / "a.pth"
        path.write_bytes(legacy_pth({"arch2infos": infos}))
        tracemalloc.start()
        assert len(read_official(path)) == count
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(24) < 1.2 * peak(6)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", ").replace("5\n", "5%\n"),
        "My results,,\n\n" + CSV.replace("\n", "\n,,,,\n"),
        CSV.replace("cifar10_test", '"CIFAR-10 Test"').replace("arch", "Arch "),
        CSV + CSV,
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert_imports(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.csv", CSV.replace("73.5", "high"), "line 3: cifar100_test is 'high'"),
        ("a.csv", CSV.replace("73.5", "735"), "line 3"),
        ("a.csv", CSV.replace(".", ","), "line 2: It has 8 fields"),
        ("a.csv", CSV[:-12], "line 3: It has 3 fields"),
        ("a.csv", CSV.replace("skip_connect", "skip", 1), "line 2: Node 2"),
        ("a.csv", CSV + f"{BEST},0,94,73,46\n", "line 4: An earlier line"),
        ("a.csv", CSV.replace("85.5", "0.855").replace("94.5", "0.945"), "in percent"),
        ("a.csv", "arch,accuracy\n", "no header"),
        ("a.csv", CSV.splitlines()[0], "holds no"),
        ("a.pth", legacy_pth(whole(["less", "full"]))[:90_000], "truncated"),
        ("a.pth", pickle.dumps([1]), "wrong file"),
        ("a.pickle.pbz2", bz2.compress(pickle.dumps(whole(["12", "200"])))[:-50], "truncated"),
    ],
    ids=lambda value: f"{value!s:.20}",
)
def test_bad_files_are_named_and_change_nothing(tmp_path, name, content, named):
    (tmp_path / "good.csv").write_text(CSV)
    bd.import_benchmark(tmp_path / "good.csv")
    before = imported_path().read_bytes()
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(bd.UserError, match=named):
        bd.import_benchmark(tmp_path / name)
    assert imported_path().read_bytes() == before


def test_ranks_and_optima_wait_for_a_complete_column(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    bd.import_benchmark(tmp_path / "a.csv")
    partial = bd.lookup(BEST)
    assert partial.rank["cifar100_test"] is partial.baselines["optimum"]["cifar100_test"] is None
    assert imported("1835") == [None] * 3

    pairs = zip(all_cells(), NasBench201Table.load().columns["cifar100_valid"], strict=True)
    (tmp_path / "b.csv").write_text(
        "arch,cifar100_test\n" + "".join(f"{c},{v}\n" for c, v in pairs)
    )
    assert bd.import_benchmark(tmp_path / "b.csv") == 15_625
    assert bd.lookup(BEST).rank["cifar100_test"] == 1
    assert imported(BEST)[0] == 94.5
