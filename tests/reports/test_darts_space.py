import dataclasses
import itertools
import json
import random

import numpy as np
import pytest
from PIL import Image

import beta_darts_jax as bd
from beta_darts_jax.cli.main import main
from beta_darts_jax.genotypes.darts import NODES, OPERATIONS, PUBLISHED, Genotype
from beta_darts_jax.records.comparisons import find_listing
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.results import Status
from beta_darts_jax.reports.figures import draw_run
from beta_darts_jax.reports.layout import lay_out

V2, CNAS = PUBLISHED["DARTS_V2"], PUBLISHED["CNAS"]
SWAPPED = dataclasses.replace(V2, normal=(V2.normal[1], V2.normal[0], *V2.normal[2:]))
COLLAPSED = Genotype(V2.reduce, NODES, V2.normal, NODES)
LARGE = Genotype(*[[("sep_conv_5x5", source) for _, source in V2.normal], NODES] * 2)
FOREIGN = "NAS-Bench", "random cell", "all 3×3", "of your own", "benchmark row", "cifar10_valid"


def read(folder):
    return bd.Comparison.of(folder, find_listing(folder))


@pytest.fixture
def searches(write_darts_search, tmp_path):
    write_darts_search(tmp_path / "a", "beta-darts++", [[CNAS, V2], [SWAPPED], [CNAS]])
    write_darts_search(tmp_path / "b", "darts", [[COLLAPSED], [LARGE], []], {2: Status.DIVERGED})
    return tmp_path


def test_lookup_gives_sizes_and_reads_its_own_json(capsys):
    assert main(["lookup", "darts_v2", "--json"]) == 0
    found = json.loads(printed := capsys.readouterr().out)
    assert found["genotype"] == str(V2) and set(found["benchmark"].values()) == {None}
    assert [each["parameters"] for each in found["sizes"].values()] == [3_349_342, 4_718_752]
    assert found["structure"]["normal"][-1] == ["dil_conv_3x3", 2]
    assert "3,349,342" in str(bd.lookup(printed)) and "mobile" not in str(bd.lookup(V2))
    assert str(bd.lookup(LARGE)).count("over the mobile limit") == 1


def test_another_scale_has_no_benchmark_figures(capsys):
    found = bd.lookup(9930, classes=100)
    assert found.sizes["CIFAR-10"].parameters == 1_288_506 + 90 * 65
    assert set(found.benchmark.values()) == {None}
    assert main(["lookup", "CNAS", "--layers", "0"]) == 2
    assert "layers is 0" in capsys.readouterr().err


def test_a_search_shows_sizes_collapse_and_how_to_get_accuracies(searches):
    good, bad = (variant.search for variant in read(searches).variants.values())
    assert f"beta-darts train {searches / 'a'}" in str(good) and "3.35" in str(good)
    for text in ("collapsed", "mobile limit", "diverged"):
        assert text in str(bad) and text not in str(good)
    assert not any(text in f"{good}{bad}" for text in FOREIGN)
    first = good.to_json()["runs"][0]
    assert first["sizes"]["CIFAR-10"]["parameters"] == 3_349_342
    assert set(first["benchmark"].values()) == {None} and bad.to_json()["runs"][2]["sizes"] is None


def test_collapse_is_judged_on_the_normal_cell_and_input_order_makes_no_new_cell(searches):
    comparison = read(searches)
    good, bad = json.loads(json.dumps(comparison.to_json(), allow_nan=False))["variants"]
    assert (good["collapse_rate"], bad["collapse_rate"]) == (0, 0.5)
    assert good["cells"] == {str(V2): 2, str(CNAS): 1} and good["controls"] == {}
    expected = np.mean([3.349342, 3.349342, 3.695374])
    assert good["millions"]["CIFAR-10/parameters"]["mean"] == pytest.approx(expected)
    curves = bd.diagnostics(comparison.variants["darts"].found[0])
    assert curves["parameter_free"].tolist() == [8] and curves["alpha_std"].shape == (1, 28)


def test_the_report_has_nothing_of_the_benchmark(searches):
    page = bd.report(searches, tensorboard=True, figure_formats=["svg"]).read_text("utf-8")
    for text in (page, str(read(searches))):
        assert not any(each in text for each in FOREIGN)
        assert "1 of 2 ImageNet networks are over" in text and "beta-darts train" in text
    out = searches / "report"
    names = {path.stem for path in (out / "tables").iterdir()}
    assert names == {"sizes", "outcomes", "cells", "criteria", "runs", "settings"}
    for name, text in {
        "1-cell-1": "reduction cell",
        "1-beta": "reduce 5←4",
        "size": "limit",
    }.items():
        assert text in (out / "figures" / f"{name}.svg").read_text("utf-8")
    (events,) = (out / "tensorboard").glob("1-*/seed-0/*")
    assert b"millions/ImageNet/madds" in events.read_bytes()


def test_a_subset_of_operations_with_one_of_the_users(write_darts_search, tmp_path):
    own = Genotype(*[[("mine", source) for _, source in V2.normal], NODES] * 2)
    options = "skip_connect", "sep_conv_5x5", "mine"
    folder = write_darts_search(tmp_path / "own", "darts", [[own], [LARGE]], options=options)
    comparison = read(folder)
    assert set(comparison.sizes("darts").values()) == {None}
    assert "1 of 2 cells use an operation of your own" in str(comparison)
    assert "mean ±" not in (text := str(comparison.variants["darts"].search))
    assert "not counted" in text
    draw_run(SearchFolder(folder).run(0))
    assert Image.open(folder / "seed-0" / "cell.png").height > 300


def test_a_folder_that_mixes_spaces_is_refused(searches, write_search):
    write_search(searches / "c", "darts", [["333333"]])
    with pytest.raises(bd.UserError, match="darts in b, nasbench201 in c"):
        bd.report(searches)


def test_in_a_layout_no_node_or_label_covers_another_and_edges_run_rightwards():
    rng = random.Random(0)
    for _ in range(20):
        cell = [(rng.choice(OPERATIONS), rng.randrange(node)) for node in NODES for _ in "ab"]
        graph = Genotype(cell, rng.sample(range(6), 3), cell, NODES).graphs()[0]
        layout = lay_out(graph, graph.edges)
        places = [*layout.nodes, *(route[-4:-2].mean(0) for route in layout.routes[:8])]
        assert all((abs(a - b) > (0.6, 0.25)).any() for a, b in itertools.combinations(places, 2))
        assert (np.array(places) > 0).all() and (places < np.r_[layout.width, layout.height]).all()
        for (source, target, _), route in zip(graph.edges, layout.routes, strict=True):
            assert (np.diff(route[:, 0]) >= 0).all()
            ends = route[:2].mean(0), route[-2:].mean(0)
            np.testing.assert_allclose(ends, layout.nodes[[source, target]])
