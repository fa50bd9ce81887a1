"""The space, the method and the data source of the page on extending."""

import json
import math
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.cli.main import main
from beta_darts_jax.runs.plan import Plan
from tests.docs.manual import write_extensions

TOY = dict(space="stack", method="annealed", data="stripes:60", channels=2, layers=1, epochs=4)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Runs the page's file, with one piece of its text replaced."""
    monkeypatch.chdir(tmp_path)

    def load(old="", new=""):
        write_extensions()
        text = Path("mine.py").read_text("utf-8")
        assert old in text
        Path("mine.py").write_text(text.replace(old, new), "utf-8")
        return runpy.run_path("mine.py")

    return load


def test_all_three_are_searched_and_reported_from_the_command_line(mine, capsys):
    write_extensions()
    options = [f"--{name}={value}" for name, value in TOY.items()]
    assert main(["search", *options, "--extension", "mine.py", "--out=found", "--json"]) == 0
    (run,) = json.loads(capsys.readouterr().out)["runs"]
    names = np.array(["skip", "conv_1x1", "conv_3x3"])[np.argmax(run["alpha"]["cell"], 1)]
    assert (run["status"], run["genotype"]) == ("finished", f"stack: {' '.join(names)}")

    assert main(["report", "found"]) == 0
    page = Path("found/report/report.html").read_text("utf-8")
    assert all(each in page for each in (run["genotype"], "annealed", "stripes:60", "MAdds"))
    assert "--baselines" not in page


@pytest.mark.slow
def test_a_job_gets_them_and_a_cell_is_trained_and_loaded(mine):
    mine()
    config = bd.SearchConfig(**TOY, out="found")
    assert bd.submit(config, cluster="local").runs[0].genotype
    (trained,) = bd.train("found", channels=4, epochs=20).genotypes
    weights = jax.tree.leaves(bd.load_model("found").variables["params"])
    assert sum(each.size for each in weights) == trained.network.parameters
    assert trained.accuracy().mean > 90

    with pytest.raises(bd.UserError, match="lack all_3x3"):
        bd.train("found", baselines=True)
    mine("x.mean((1, 2))", "x.max((1, 2))")
    with pytest.raises(bd.UserError, match="has changed since"):
        bd.load_model("found")


@pytest.mark.slow
def test_code_that_computes_something_else_is_another_run(mine):
    def digest(*edit):
        mine(*edit)
        return Plan.of(bd.SearchConfig(**TOY)).identity.digest()

    assert digest() == digest("run_stack", "renamed")
    edits = [("nn.relu", "nn.gelu"), ("np.argmax", "np.argmin"), ("rows / temp", "rows * temp")]
    assert len({digest(), *(digest(*edit) for edit in edits)}) == 4
    with pytest.raises(bd.UserError, match=r"supernet stacksupernet must return logits"):
        digest("nn.Dense(net.classes", "nn.Dense(7")
    with pytest.raises(bd.UserError, match="relaxation annealed must give a Mixture"):
        digest("bd.Mixture(", "(")


def test_a_method_is_its_settings(mine):
    annealed = mine()["annealed"]
    bd.register_method("gentle", like="annealed", flood_level=0.3, weight_lr=0.01)
    own = dict(relaxation=annealed, temperature_start=1, temperature_end=0.2)
    spelled = bd.SearchConfig(method="beta-darts", flood_level=0.3, weight_lr=0.01, **own)
    ours, theirs = (
        c.resolved(1.0, math.log(10)) for c in (bd.SearchConfig(method="gentle"), spelled)
    )
    assert ours.settings() == theirs.settings()


def test_a_chain_is_read_back_and_counted(mine):
    cell = mine()["Stack"](("conv_3x3", "skip", "conv_1x1"))
    assert bd.parse_genotype(str(cell)) == bd.parse_genotype(json.dumps(cell.to_json())) == cell
    # The stem, two cells of two normalised convolutions, and the classifier.
    assert bd.lookup(cell).sizes["CIFAR-10"].parameters == 432 + 2 * (2304 + 256 + 64) + 160


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: bd.register_method("darts"), "is built in"),
        (lambda: bd.register_source("cifar10", print), "is built in"),
        (lambda: bd.register_method("../x"), "small letters"),
        (lambda: bd.register_method("mine", like="dart"), "did you mean darts"),
        (lambda: bd.register_method("mine", weight_decai=1), "did you mean weight_decay"),
        (lambda: bd.register_method("mine", weight_decay=-1), "at least 0"),
        (lambda: bd.register_method("mine", epsilon_end=0.1), "needs a perturbation"),
        (lambda: bd.register_space(int, int), "has no scales"),
        (lambda: bd.SearchConfig(space="stak"), "did you mean stack.*--extension"),
        (lambda: bd.search(space="stack", method="pc-darts"), "its supernet lacks that"),
        (lambda: bd.search(space="stack", method="cnas"), "does not fit"),
        (lambda: bd.lookup("stack: skip conv_5x5"), "Place 2 has the unknown operation"),
        (lambda: bd.summarize_data("stripes:many"), "reader of stripes:many failed.*ValueError"),
    ],
)
def test_mistakes_are_named(mistake, message, mine):
    mine()
    with pytest.raises(bd.UserError, match=message):
        mistake()
