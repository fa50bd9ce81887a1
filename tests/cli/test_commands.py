import json
import statistics
import subprocess
import sys

import pytest

from beta_darts_jax import lookup
from beta_darts_jax.cli.main import main


def test_search_prints_one_object_and_then_the_same_result_as_a_table(
    tiny_arguments, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    arguments = [*tiny_arguments, "--seeds", "0", "1", "2", "--stop", "1"]
    assert main([*arguments, "--json"]) == 0
    captured = capsys.readouterr()
    runs = json.loads(captured.out)["runs"]
    assert "cifar10-sample" in captured.err
    assert [run["seed"] for run in runs] == [0, 1, 2]
    assert "stopped" in [run["status"] for run in runs]
    for run in runs:
        assert run["benchmark"] == lookup(run["genotype"]).benchmark
        assert len(run["alpha"]["cell"]) == 6
        assert run["status"] == "finished" or run["criteria"]["1"]["epoch"] == run["epochs"]

    assert main(arguments) == 0
    captured = capsys.readouterr()
    values = [run["benchmark"]["cifar10_valid"] for run in runs]
    assert f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}" in captured.out
    for text in (runs[1]["genotype"], "bundled 2%", "all 3×3", "90.20", "median", "91.61", "rank"):
        assert text in captured.out
    assert captured.err == "" and len(list((tmp_path / "runs").iterdir())) == 1


def test_lookup_before_and_after_an_import(tmp_path, empty_home, capsys):
    def benchmark():
        assert main(["lookup", "9930", "--json"]) == 0
        return json.loads(capsys.readouterr().out)["benchmark"]

    assert benchmark()["cifar10_test"] is None
    (tmp_path / "a.csv").write_text(f"arch,cifar10_test\n{lookup(9930).genotype},94.25\n")
    assert main(["import-benchmark", str(tmp_path / "a.csv")]) == 0
    assert "1 of 15,625" in capsys.readouterr().out
    assert benchmark()["cifar10_test"] == 94.25


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("search --channels 0", "channels is 0"),
        ("search --channels many", "--channels"),
        ("search --chanels 3", "--chanels"),
        ("search --stop 4", "--stop"),
        ("search --method beta", "beta-darts++"),
        ("search --data cifar", "cifar10-sample"),
        ("search --data imagenet16-120", "train_data_batch_1"),
        ("search --data-fraction 0.5", "--data cifar10"),
        ("search --data-dir .", "name the data set"),
        ("search --seeds -1", "a seed is -1"),
        ("search --out file", "is a file"),
        ("search --out file/below", "file/below"),
        ("lookup |none~0|+|none~0|nome~1|+|none~0|none~1|none~2|", "'nome'"),
        ("import-benchmark absent.csv", "absent.csv"),
        ("serch", "serch"),
        ("search --method gdas --perturbation random", "needs a mixture"),
        ("search --regularizer absent.py:f", "absent.py"),
        ("compare --methods darts sdarts", "'sdarts'"),
        ("compare --vary lambda_max 5", "--vary lambda_max=0,5,50"),
        ("compare --out file", "is a file"),
        ("report .", "holds no search"),
    ],
)
def test_a_mistake_exits_with_2_and_a_line(arguments, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert main(arguments.split()) == 2
    captured = capsys.readouterr()
    assert captured.out == "" and named in captured.err and len(captured.err.splitlines()) <= 2
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize("arguments", [["lookup", "0"], ["--help"], ["compare", "--help"]])
def test_quick_commands_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "beta_darts_jax", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "tyro" in modules and not modules & {"jax", "numpy", "matplotlib"}
