import csv
import dataclasses
import json
import re
import statistics

import pytest

import beta_darts_jax as bd
from beta_darts_jax.data import official, sources
from beta_darts_jax.reproduction.lines import Line
from beta_darts_jax.runs.costs import cost_of

ROWS = [
    bd.Row("darts", "slow", {"alpha_lr": 1e-3}),
    bd.Row("beta-darts", "slow", {"alpha_lr": 1e-3}),
    bd.Row("beta-darts", "wild", {"weight_lr": 1e9, "clip_norm": 0}),
]
TABLE = bd.Table("mine", "Mine", ROWS, ["cifar10_valid", "epoch_3", "valid_1"], seeds=2)
PUBLISHED = """method,row,source,cost,cifar10_valid,epoch_3,valid_1
darts,slow,paper,3 GPU hours,40/50,7,
beta-darts,slow,paper,,90.5±0.5,8,88
Other,,quoted,,77.77,,
"""


@pytest.fixture
def reproduce(tmp_path):
    (tmp_path / "mine.csv").write_text(PUBLISHED, "utf-8")

    def run(table=TABLE, **changes):
        given = {"smoke": True, "out": tmp_path / "runs", "published": tmp_path}
        return bd.reproduce(table, **given | changes)

    return run


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def results(tmp_path):
    return sorted((tmp_path / "runs").rglob("result.json"))


def test_a_row_holds_its_own_runs_and_the_others_stay_empty(reproduce, tmp_path):
    found = reproduce(methods=["darts"])
    runs = [json.loads(path.read_text("utf-8")) for path in results(tmp_path)]
    accuracies = [bd.lookup(run["genotype"]).benchmark["cifar10_valid"] for run in runs]
    first = [bd.lookup(run["criteria"]["1"]["genotype"]).benchmark["cifar10_valid"] for run in runs]
    ends = [(run["criteria"]["3"] or {"epoch": 6})["epoch"] for run in runs]

    folder = found.folder / "mine"
    lines = {(r["Method"], r["Row"], r["Figures"]): r for r in read_csv(folder / "results.csv")}
    measured, column = lines["darts", "slow", "measured"], "CIFAR-10 valid: mean"
    assert len(runs) == 2 and measured["Seeds"] == "2 of 2"
    assert float(measured[column]) == pytest.approx(statistics.mean(accuracies))
    assert float(measured["CIFAR-10 valid: std"]) == pytest.approx(statistics.stdev(accuracies))
    assert float(measured["Criterion 3 epoch: mean"]) == statistics.mean(ends)
    assert float(measured[f"Criterion 1 {column}"]) == pytest.approx(statistics.mean(first))
    difference = float(lines["darts", "slow", "difference"][column])
    assert difference == pytest.approx(statistics.mean(accuracies) - 45)

    assert lines["beta-darts", "slow", "measured"][column] == ""
    assert lines["beta-darts", "slow", "published"][column] == "90.5"
    assert ("beta-darts", "slow", "difference") not in lines
    assert [key for key in lines if key[0] == "Other"] == [("Other", "", "published, quoted")]
    assert float(lines["all 3×3", "no search", "benchmark"][column]) == pytest.approx(
        90.2, abs=0.01
    )

    assert [r["Cell"] for r in read_csv(folder / "seeds.csv")] == [run["genotype"] for run in runs]
    (cost,) = read_csv(folder / "cost.csv")
    spent = [json.loads(p.with_name("cost.json").read_text())["seconds"] for p in results(tmp_path)]
    assert float(cost["Time of one: seconds"]) == pytest.approx(statistics.mean(spent), abs=1e-6)
    assert cost["Published"] == "3 GPU hours" and min(spent) > 0
    assert "beta-darts" not in str(found)


def test_tables_share_runs_and_a_later_call_keeps_earlier_rows(reproduce, tmp_path, snapshot):
    reproduce(methods=["darts"])
    (searched,) = {path.parents[1] for path in results(tmp_path)}
    before = snapshot(searched)
    other = reproduce(bd.Table("other", "Other", ROWS[:1], ["cifar100_valid"], seeds=2))
    assert len(results(tmp_path)) == 2 and other.tables["other"].rows[0].measured("cifar100_valid")

    darts, unasked, wild, _ = reproduce(rows=["WILD"]).tables["mine"].rows
    assert snapshot(searched) == before
    assert (darts.progress, unasked.progress) == ("2 of 2", "0 of 2")
    assert wild.progress == "2 of 2, 2 diverged" and wild.measured("cifar10_valid") is None


def test_shards_do_the_runs_between_them_and_collecting_starts_none(reproduce, tmp_path):
    for index in (0, 1):
        report = reproduce(rows=["slow"], where=bd.ClusterConfig(shard=f"{index}/2"))
        assert [run.outcome for run in report.runs] == ["done", "done"]
    rows = reproduce(collect=True).tables["mine"].rows
    assert [row.progress for row in rows[:3]] == ["2 of 2", "2 of 2", "0 of 2"]
    assert len(results(tmp_path)) == 4


def test_other_seeds_join_the_papers_and_reading_opens_no_data(reproduce, monkeypatch):
    reproduce(methods=["darts"], seeds=[0])
    assert reproduce(methods=["darts"], seeds=[5]).tables["mine"].rows[0].progress == "2 of 3"
    monkeypatch.delattr(sources, "_read_sample")
    assert reproduce(collect=True).tables["mine"].rows[0].progress == "1 of 2"


def test_a_failed_run_leaves_the_others_in_the_table(reproduce, tmp_path):
    reproduce(methods=["darts"], seeds=[0])
    (path,) = results(tmp_path)
    (path.parents[1] / "seed-1").write_text("in the way")
    with pytest.raises(bd.RunsFailed, match="1 run did not finish"):
        reproduce(rows=["slow"])
    lines = read_csv(tmp_path / "runs" / "smoke" / "tables" / "mine" / "results.csv")
    assert [r["Seeds"] for r in lines if r["Figures"] == "measured"][:2] == ["1 of 2", "2 of 2"]


@pytest.mark.slow
def test_found_and_given_genotypes_are_trained(reproduce, tmp_path):
    rows = [ROWS[0], *bd.Row.baselines(like="0")[:1]]
    table = bd.Table("trained", "Trained", rows, ["cifar10_top1", "cifar10_parameters"], seeds=1)
    found = reproduce(table).tables["trained"]
    scores = {
        json.loads(path.with_name("run.json").read_text())["settings"]["genotype"]: score
        for path in results(tmp_path)
        if (score := json.loads(path.read_text()).get("top1"))
    }
    cells = [row.outcomes[0].genotype for row in found.rows]
    assert cells[1].count("nor_conv_3x3") == 6
    assert [row.measured("cifar10_top1").mean for row in found.rows] == [scores[c] for c in cells]
    size = bd.lookup(cells[1], channels=2, layers=1).sizes["CIFAR-10"].parameters
    assert found.rows[1].measured("cifar10_parameters").mean == size / 1e6


def test_all_that_is_missing_is_named_before_any_run(run_script, tmp_path, empty_home, monkeypatch):
    def offline(download, folder):
        raise bd.UserError(f"Cannot download {download.url}.")

    monkeypatch.setattr(official, "fetch", offline)
    code, out, error = run_script("table05", "--out", tmp_path / "runs")
    assert (code, out) == (2, "") and not (tmp_path / "runs").exists()
    for cause in ("cifar-10-binary", "cifar-100-binary", "imagenet16-120", "import-benchmark"):
        assert error.count(cause) == 1

    _, _, error = run_script("table05", "--rows", "ImageNet16-25%", "--allow-gaps")
    assert "imagenet16-120" in error and "cifar" not in error and "import-benchmark" not in error
    _, _, error = run_script("table03", "--methods", "resnet", "--out", tmp_path / "runs")
    assert "imagenet cannot be downloaded" in error
    _, _, error = run_script("table03", "--tables", "table03-cifar", "--out", tmp_path / "runs")
    assert "cifar-10-binary" in error and "imagenet" not in error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("table07 --rows 3%", "choose one of '100%'"),
        ("table07 --methods beta-dart", "did you mean beta-darts"),
        ("table06 --rows 1%", "choose with --methods"),
        ("table14 --rows BD --methods beta-darts++", "has the row BD"),
        ("table07 --seeds 1 1", "each only once"),
        ("table07 --plan --collect", "drop one"),
        ("table07 --channels 4", "--channels"),
    ],
)
def test_a_mistake_is_named(run_script, arguments, cause, tmp_path):
    code, out, error = run_script(*arguments.split(), "--out", tmp_path / "runs")
    assert (code, out) == (2, "") and cause in error and len(error.splitlines()) == 1


@pytest.mark.parametrize("mistake", [{"columns": ["cifar10_val"]}, {"figures": ["cell"]}])
def test_a_tables_unknown_name_is_refused_before_any_run(reproduce, mistake, tmp_path):
    with pytest.raises(bd.UserError, match="did you mean"):
        reproduce(dataclasses.replace(TABLE, **mistake))
    assert not results(tmp_path)


def test_a_departure_from_the_paper_is_in_the_title(reproduce):
    found = reproduce(smoke=False, collect=True, mixed_precision=True)
    assert str(found).startswith("Not as in the paper, mixed_precision=True. Mine")


def test_a_plan_counts_each_missing_run_once_and_starts_none(reproduce, tmp_path):
    reproduce(methods=["darts"], seeds=[0])
    twice = dataclasses.replace(TABLE, name="again")
    estimate = reproduce([TABLE, twice], plan=True, rows=["slow"])
    assert [each.to_run for each in estimate.runs] == [1, 2, 0, 0]
    assert {each.steps for each in estimate.runs} == {18} and len(results(tmp_path)) == 1
    assert estimate.seconds == pytest.approx(3 * estimate.runs[0].seconds) and estimate.seconds > 0
    assert re.search(r"Still to run: 3, in [\d.]+ s\.$", str(estimate))


def test_a_plan_leaves_out_the_epochs_that_a_checkpoint_holds(reproduce, monkeypatch, interrupt_at):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 13)  # Four of six epochs, and one step.
        reproduce(methods=["darts"], seeds=[0])
    estimate = reproduce(plan=True, methods=["darts"])
    (runs,) = estimate.runs
    assert runs.to_run == 2 and estimate.seconds == pytest.approx((1 + 2 / 6) * runs.seconds)


@pytest.mark.parametrize("options", [{}, {"precision": "float32", "remat": False}])
def test_a_tables_own_way_to_run_wins_over_the_options(options):
    own = {"precision": "tensorfloat32", "remat": True}
    table = bd.Table("t", "T", ROWS, search=own, training=own)
    line = Line(table, ROWS[0], bd.ReproductionConfig(form="plain", **options))
    for config in (line.search, line.training("cifar10")):
        assert vars(config).items() >= (own | {"form": "plain"}).items()


def test_a_cost_needs_no_data_and_grows_with_the_steps(tiny):
    small = bd.SearchConfig(**tiny | {"data": "cifar10"})
    whole = dataclasses.replace(small, data_fraction=1.0, epochs=100, lambda_max=5)
    part, full = cost_of(small), cost_of(whole)
    assert (part.steps, full.steps) == (6 * 3, 100 * 1563)
    assert full.seconds / part.seconds == pytest.approx(full.steps / part.steps)
    assert full.memory_bytes > 50_000 * 8 * 8 * 3


@pytest.mark.slow
def test_a_training_that_does_not_fit_has_a_memory_but_no_time(monkeypatch):
    monkeypatch.setattr("beta_darts_jax.runs.environment.free_bytes", lambda: 1)
    sizes = {"channels": 2, "layers": 3, "image_size": 32}
    cost = cost_of(bd.TrainConfig(architecture="DARTS_V2", data="imagenet", **sizes))
    assert (cost.steps, cost.seconds) == (250 * 1252, None) and cost.memory_bytes > 1024 * 32 * 32
