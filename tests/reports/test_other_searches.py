"""NAS-Bench-1Shot1, MobileNet, and searches that have stages in place of α."""

import itertools
import json
import random

import numpy as np
import pytest
from PIL import Image

import beta_darts_jax as bd
from beta_darts_jax.genotypes import mobilenet
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.genotypes.nasbench101 import OPERATIONS, PARAMETER_FREE, PARENT_COUNTS, Cell
from beta_darts_jax.records.comparisons import find_listing
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.results import Status
from beta_darts_jax.reports import charts, figures
from beta_darts_jax.reports.cell_figure import cell_figure

pytestmark = pytest.mark.usefixtures("empty_home")
ONE_SHOT = (
    ChoiceGroup("ops", tuple(f"block {n}" for n in "1234"), OPERATIONS, PARAMETER_FREE),
    ChoiceGroup("inputs3", ("block 3",), tuple("012"), chooses_inputs=True, keeps=2),
    ChoiceGroup("output", ("output",), tuple("01234"), chooses_inputs=True, keeps=2),
)
MOBILE = (
    ChoiceGroup("residual", tuple("ab"), mobilenet.OPERATIONS, mobilenet.PARAMETER_FREE),
    ChoiceGroup("reshaping", tuple("c"), ("mb6_3x3",)),
)


def read(folder):
    return bd.Comparison.of(folder, find_listing(folder))


def texts(figure):
    return {each.get_text() for each in figure.findobj(lambda each: hasattr(each, "get_text"))}


@pytest.fixture(scope="module")
def made_up():
    """An accuracy for each cell of space 1."""
    counts, rng = enumerate(PARENT_COUNTS[1], 1), random.Random(0)
    wirings = itertools.product(*(itertools.combinations(range(n), k) for n, k in counts))
    shapes = {Cell.of(wiring, "aaaa").parents for wiring in wirings}
    cells = (
        Cell(parents, names)
        for parents in sorted(shapes)
        for names in itertools.product(OPERATIONS, repeat=len(parents) - 1)
    )
    return {cell: rng.uniform(80, 95) for cell in {cell.hash: cell for cell in cells}.values()}


@pytest.fixture
def import_cells(made_up, tmp_path):
    def write(cells):
        lines = ["adjacency,ops,params,valid_0,valid_1,valid_2,test_0,test_1,test_2"]
        for cell in cells:
            graph = "".join(map(str, np.ravel(cell.matrix))), " ".join(cell.to_json()["ops"])
            figures = len(cell.parents), *[made_up[cell]] * 3, *[made_up[cell] - 1] * 3
            lines.append(",".join(map(str, (*graph, *figures))))
        (tmp_path / "table.csv").write_text("\n".join(lines))
        bd.import_benchmark(tmp_path / "table.csv")

    return write


@pytest.fixture
def one_shot(made_up, write_space_search, tmp_path):
    """Two seeds of three epochs, and the four cells that they pass through."""
    a, b, c, d = cells = list(made_up)[100::700]
    runs, folder = [[a, b, c], [b, d, d]], tmp_path / "search"
    return write_space_search(folder, "sdarts-rs", runs, "nasbench1shot1-1", ONE_SHOT), cells


def test_without_a_table_everything_says_how_to_import_one(one_shot):
    folder, _ = one_shot
    comparison = read(folder)
    search = comparison.variants["sdarts-rs"].search
    for text in (str(search), str(comparison), bd.report(folder).read_text("utf-8")):
        assert "not in the table" in text and "import-benchmark nasbench_only108" in text
        assert not any(each in text for each in ("beta-darts train", "201 ", "optimum", "MAdds"))
    (variant,) = json.loads(json.dumps(comparison.to_json(), allow_nan=False))["variants"]
    assert set(variant["runs"][0]["benchmark"].values()) == {None}


def test_a_partial_table_leaves_gaps_and_gives_no_biased_mean(one_shot, import_cells, made_up):
    folder, (a, b, c, _) = one_shot
    import_cells([a, b, c])
    comparison = read(folder)
    variant = comparison.variants["sdarts-rs"]
    assert variant.accuracy("cifar10_valid") is None
    printed = str(variant.search)
    assert f"{made_up[c]:.2f}" in printed and "holds 3 of the 2,685" in printed
    assert not any(text in printed for text in ("mean ±", "rank of", "median"))
    second = variant.search.to_json()["runs"][1]
    assert second["trajectory"]["cifar10_test"] == pytest.approx([made_up[b] - 1, None, None])
    dots, mean = charts.accuracy_figure(comparison, comparison.table).axes[0].lines
    error = {cell: 100 - made_up[cell] for cell in (a, b, c)}
    np.testing.assert_allclose(mean.get_ydata(), [(error[a] + error[b]) / 2, np.nan, np.nan])
    np.testing.assert_allclose(dots.get_xydata(), [(2, error[b]), (3, error[c])])


def test_a_whole_space_gives_ranks_and_controls_over_that_space(one_shot, import_cells, made_up):
    folder, (*_, c, d) = one_shot
    import_cells(made_up)
    comparison, values = read(folder), np.array(list(made_up.values()))
    search = comparison.variants["sdarts-rs"].search
    assert search.entries[0].rank["cifar10_valid"] == 1 + (values > made_up[c]).sum()
    assert search.baselines["median"]["cifar10_test"] == pytest.approx(np.median(values) - 1)
    assert "all 2,685 cells of NAS-Bench-1Shot1's space 1" in str(search)
    assert "import-benchmark" not in str(comparison) and not any(bd.lookup(c).rank.values())

    def same_size(cell):
        return np.mean([v for each, v in made_up.items() if len(each.parents) == len(cell.parents)])

    controls, mean = comparison.controls("sdarts-rs"), (made_up[c] + made_up[d]) / 2
    assert controls["random_cell"].mean == pytest.approx(mean - values.mean())
    assert controls["same_size"].mean == pytest.approx(mean - (same_size(c) + same_size(d)) / 2)


def test_operations_sit_on_nodes_and_renumbering_makes_no_new_cell(write_space_search, tmp_path):
    wiring, names = [[0], [0], [1, 2]], list(OPERATIONS[:2])
    runs = [
        [Cell.of(wiring, names)],
        [Cell.of(wiring, names[::-1])],
        [Cell.of(wiring, names[:1] * 2)],
    ]
    write_space_search(tmp_path / "a", "darts", runs, "nasbench1shot1-2", ONE_SHOT)
    variant = read(tmp_path / "a").variants["darts"]
    assert list(map(len, variant.cells.values())) == [2, 1] and variant.collapse_rate == 1 / 3
    assert {"in", "1\nmaxpool3x3", "out"} <= texts(cell_figure(variant.found[0]))
    beta = figures.beta_figure(variant.found[:1])
    assert [len(axes.lines) - 1 for axes in beta.axes] == [3, 3, 3, 3, 3, 5]
    assert {"inputs of output", "node 4"} <= texts(beta)


def test_a_comparison_takes_only_a_metric_that_its_benchmark_has():
    with pytest.raises(bd.UserError, match="metric is 'cifar100_valid'"):
        bd.CompareConfig(space="nasbench1shot1-3", metric="cifar100_valid")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_mobilenet_has_sizes_and_a_row_of_layers_for_each_stage(write_space_search, tmp_path):
    found = mobilenet.PUBLISHED["NoisyDARTS-A"]
    folder = write_space_search(tmp_path / "a", "darts", [[found]], "mobilenet", MOBILE)
    search = read(folder).variants["darts"].search
    assert all(text in str(search) for text in ("5.55", "224×224", "beta-darts train"))
    assert {"32 channels", "320 channels", "mb6_7x7"} <= texts(cell_figure(search.runs[0]))
    assert bd.diagnostics(search.runs[0])["alpha_std"][0, -1] == 0
    with pytest.raises(bd.UserError, match="lists its own layers"):
        bd.lookup(found, layers=2)


def test_searches_in_stages_say_nothing_of_alpha(write_search, into_stages, tmp_path):
    runs = [["111111", "111111", "131313", "333133"], []]
    folder = into_stages(write_search(tmp_path / "a", "cnas", runs, {1: Status.DIVERGED}))
    comparison, page = read(folder), bd.report(folder).read_text("utf-8")
    printed = str(comparison.variants["cnas"].search)
    assert all("best cell of each stage" in text for text in (printed, page))
    for text in (printed, str(comparison), page.replace("for α, at", "")):
        assert not any(each in text for each in ("riteri", "--alpha", "of α", "β ="))
    for run in SearchFolder(folder).runs():
        figures.draw_run(run)
        assert run.has_figures and Image.open(run.path / "stages.png").width > 100

    write_search(tmp_path / "b", "darts", [["333333"]])
    drawn = charts.overview(comparison := read(tmp_path))
    assert "darts" in texts(drawn["criteria"]) and "cnas" not in texts(drawn["criteria"])
    assert comparison.difference("darts").pairs == 1
