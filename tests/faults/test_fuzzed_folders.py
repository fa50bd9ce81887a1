"""Every damaged file of a run folder gives a result or a clear error."""

import json

import pytest

from beta_darts_jax.records.comparisons import find_listing
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.trainings import TrainingFolder
from beta_darts_jax.reports.comparison import Comparison
from beta_darts_jax.reports.curriculum import has_stages, stages_sheet
from beta_darts_jax.reports.tables import tables
from beta_darts_jax.reports.training_tables import training_sheets
from tests.faults.fuzzing import edited, fuzz, mutated, through

TEXTS = [
    "comparison.json",
    *(f"finished/seed-0/{name}" for name in ("run.json", "history.jsonl", "result.json")),
    *(f"finished/*/seed-0/{name}" for name in ("run.json", "history.jsonl", "result.json")),
    "finished/seed-0/cost.json",
    "cnas/seed-0/history.jsonl",
]


def summarize(folder):
    """All of a report but its figures, which take a second."""
    comparison = Comparison.of(folder, find_listing(folder))
    sheets = [*tables(comparison).values(), *training_sheets(comparison).values()]
    for search in (each.search for each in comparison.variants.values()):
        assert str(search) and json.dumps(search.to_json())
        assert all(run.seconds >= 0 for run in SearchFolder(search.folder).runs())
        sheets += [stages_sheet(search.runs)] if any(map(has_stages, search.runs)) else []
    assert all(sheet.files() for sheet in sheets)


@pytest.mark.parametrize("change", [mutated, edited])
@pytest.mark.parametrize("name", TEXTS)
def test_text_files(format_1, name, change, effort):
    (path,) = format_1.glob(name)
    folder = format_1 / name.rpartition("/")[0].partition("/")[0]
    fuzz(through(path, lambda _: summarize(folder)), path.read_bytes(), 5 * effort, change)


def test_arrays_are_refused_or_unchanged(format_1, effort):
    (folder,) = format_1.glob("finished/train-*")
    run = TrainingFolder(folder).run(0)
    logits = run.read().predictions.logits

    def read(_):
        assert (run.read().predictions.logits == logits).all()

    path = run.path / "predictions.npz"
    fuzz(through(path, read), path.read_bytes(), 50 * effort)
