import base64
import csv
import gzip
import io
import json
import re
import struct

import pytest
from tensorboardX.record_writer import masked_crc32c

import beta_darts_jax as bd
from beta_darts_jax.benchmarks.nasbench101 import imported_path
from beta_darts_jax.cli.main import main

pytestmark = pytest.mark.usefixtures("empty_home")
SMALL = bd.parse_genotype("1:conv3x3(0) output(1)")
LARGE = bd.parse_genotype("1:conv1x1(0) 2:maxpool3x3(0) 3:conv3x3(1,2) output(0,3)")
RENUMBERED = "1:maxpool3x3(0) 2:conv1x1(0) 3:conv3x3(1,2) output(0,3)"
REPEATS = {SMALL: (0.80, 0.81, 0.85), LARGE: (0.90, 0.94, 0.92)}  # Made up; test is 0.01 lower.


def adjacency(cell):
    return "".join(str(entry) for row in cell.matrix for entry in row)


def payload(cell, valid, epochs=108, extra=b""):
    def evaluation(*values):
        content = b"".join(struct.pack("<Bd", 8 * n + 1, v) for n, v in enumerate(values, 1))
        return bytes([10, len(content) + 3]) + content + b"\x32\x01/"

    stages = (0, 0, 0.1, 0.1, 0.1), (54, 600, 0.7, 0.6, 0.5), (108, 1252, 1, valid, valid - 0.01)
    metrics = b"".join(evaluation(*each) for each in stages)
    metrics += b"\x10\xc0\x96\xb1\x02" + struct.pack("<Bd", 25, 1300) + extra  # 5,000,000.
    fields = cell.hash, epochs, adjacency(cell), ",".join(cell.to_json()["ops"])
    return json.dumps([*fields, base64.encodebytes(metrics).decode()]).encode()


def framed(*payloads):
    parts = (part for each in payloads for part in (struct.pack("<Q", len(each)), each))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


def spreadsheet(delimiter=",", change=lambda _, text: text, drop=()):
    repeats = [f"{split}_{n}" for split in ("valid", "test") for n in range(3)]
    header, file = ["hash", "adjacency", "ops", "params", *repeats, "train_time_s"], io.StringIO()
    writer = csv.writer(file, delimiter=delimiter)
    writer.writerow(name for name in header if name not in drop)
    for cell, valid in REPEATS.items():
        figures = [f"{value:.2f}" for value in (*valid, *(each - 0.01 for each in valid))]
        graph = cell.hash, adjacency(cell), ";".join(cell.to_json()["ops"])
        row = zip(header, [*graph, "5000000", *figures, "1252.0"], strict=True)
        writer.writerow(change(name, text) for name, text in row if name not in drop)
    return file.getvalue().encode()


def in_column(prefix, change):
    return lambda name, text: change(text) if name.startswith(prefix) else text


PAYLOADS = [payload(cell, valid[n]) for n in range(3) for cell, valid in REPEATS.items()]
WITHOUT_ZEROS = in_column("adjacency", lambda text: text.lstrip("0"))
ROUNDED = in_column("adjacency", lambda text: re.sub(r"(?<=\d{15})\d", "0", text.lstrip("0")))
GOOD = {
    "only108.tfrecord": framed(*PAYLOADS),
    "full": framed(payload(SMALL, 0.3, 4), *PAYLOADS, payload(LARGE, 0.5, 36)),
    "a.csv.gz": gzip.compress(spreadsheet()),
    "german.csv": spreadsheet(";", lambda _, text: text.replace(".", ",")),
    "titled.csv": b"\xef\xbb\xbfMy table\r\n\r\n" + spreadsheet("\t"),
    "zeros.csv": spreadsheet(",", WITHOUT_ZEROS),
    "as text.csv": spreadsheet(",", in_column("adjacency", '="{}"'.format), drop=["hash"]),
    "percent.csv": spreadsheet(",", in_column(("valid", "test"), lambda t: f"{float(t):.1%}")),
    "grouped.csv": spreadsheet(",", in_column(("par", "train"), lambda t: f"{float(t):,.0f}")),
}
BAD = {
    "cut or damaged": GOOD["full"][:-1],
    "damaged near byte": GOOD["full"].replace(b"conv3x3", b"conv1x1", 1),
    "Record 1 .* further fields": framed(payload(SMALL, 0.8, extra=struct.pack("<Bd", 33, 1))),
    "Record 2 .* another form": framed(PAYLOADS[0], b"\x0a\x03abc"),
    "out of range": framed(payload(SMALL, 80)),
    "more than 3": framed(*PAYLOADS, PAYLOADS[0]),
    "no graph with three": framed(*PAYLOADS[:4]),
    "complete copy": GOOD["a.csv.gz"][:-9],
    "line 3: adjacency .* as text": spreadsheet(",", ROUNDED),
    "line 3: adjacency is '1": spreadsheet(",", WITHOUT_ZEROS, drop=["hash"]),
    "line 2: adjacency": spreadsheet(",", in_column("adjacency", lambda t: f"{int(t):.5E}")),
    "line 2: hash": spreadsheet().replace(b"conv3x3-bn-relu", b"maxpool3x3"),
    "params is '5.00E": spreadsheet().replace(b"5000000", b"5.00E+06"),
    "no header": spreadsheet(drop=["valid_2"]),
}


def import_content(folder, content, name="file"):
    (folder / name).write_bytes(content)
    return bd.import_benchmark(folder / name)


@pytest.mark.parametrize("name", GOOD)
def test_each_form_gives_the_mean_of_the_final_evaluations(name, tmp_path):
    assert import_content(tmp_path, GOOD[name], name) == 2
    for cell, valid in {SMALL: 82, RENUMBERED: 92, LARGE.hash.upper(): 92}.items():
        found = bd.lookup(cell)
        assert list(found.benchmark.values()) == pytest.approx([valid, valid - 1, *[None] * 4])
        assert (found.parameters, found.training_s) == (5_000_000, 1252)
        assert set(found.rank.values()) == set(found.baselines["optimum"].values()) == {None}
    assert found.genotype == str(LARGE)


@pytest.mark.parametrize("named", BAD)
def test_bad_files_are_named_and_change_nothing(named, tmp_path):
    import_content(tmp_path, GOOD["full"])
    before = imported_path().read_bytes()
    with pytest.raises(bd.UserError, match=named):
        import_content(tmp_path, BAD[named])
    assert imported_path().read_bytes() == before


def test_imports_add_up_and_a_graph_that_lacks_a_repeat_is_left_out(tmp_path, capsys):
    assert import_content(tmp_path, framed(*PAYLOADS[:-1])) == 1
    assert "Leaving out 1 graph" in capsys.readouterr().err
    assert not bd.lookup(LARGE).in_benchmark
    import_content(tmp_path, framed(*PAYLOADS[1::2]))
    assert bd.lookup(SMALL).in_benchmark and bd.lookup(LARGE).in_benchmark
    import_content(tmp_path, spreadsheet(drop=["params"]).replace(b"0.85", b"0.88"))
    assert bd.lookup(SMALL).benchmark["cifar10_valid"] == pytest.approx(83)
    assert bd.lookup(SMALL).parameters == 5_000_000


def test_a_record_under_the_hash_of_another_graph_is_never_found(tmp_path):
    swapped = (each.replace(LARGE.hash.encode(), SMALL.hash.encode()) for each in PAYLOADS[1::2])
    import_content(tmp_path, framed(*swapped))
    assert not bd.lookup(SMALL).in_benchmark and not bd.lookup(LARGE).in_benchmark


def test_lookup_with_no_table_and_with_a_damaged_one(tmp_path, capsys):
    assert main(["lookup", str(SMALL)]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in (SMALL.hash, "not in the table", "import-benchmark"))
    assert main(["lookup", SMALL.hash]) == main(["lookup", str(SMALL), "--channels", "4"]) == 2
    import_content(tmp_path, GOOD["full"])
    assert main(["lookup", SMALL.hash, "--json"]) == 0
    assert bd.lookup(capsys.readouterr().out).hash == SMALL.hash
    imported_path().write_bytes(imported_path().read_bytes().replace(b"\x40", b"\x41", 1))
    with pytest.raises(bd.UserError, match=r"damaged .*; delete it"):
        bd.lookup(SMALL)
