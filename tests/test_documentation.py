import dataclasses
import re
from pathlib import Path

import numpy as np

import beta_darts_jax as bd

ROOT = Path(__file__).parents[1]


def python_blocks(name):
    return re.findall(r"```python\n(.*?)```", (ROOT / name).read_text("utf-8"), re.DOTALL)


def test_the_readme_example_searches_with_four_seeds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,), scope = python_blocks("README.md"), {}
    exec(example, scope)

    assert len(capsys.readouterr().out.splitlines()) == 4
    assert scope["states"].alpha["cell"].shape == (4, 6, 5)
    assert (scope["info"].train_loss < np.log(10)).all()
    assert not list(tmp_path.iterdir())


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for block in python_blocks("docs/python.md"):
        exec(block, scope)
    assert scope["result"].runs[1].genotype in capsys.readouterr().out


def test_every_setting_and_public_name_is_documented():
    options = (ROOT / "docs" / "search.md").read_text("utf-8")
    for field in dataclasses.fields(bd.SearchConfig):
        assert f"--{field.name.replace('_', '-')}" in options
    reference = (ROOT / "docs" / "python.md").read_text("utf-8")
    for name in bd.__all__:
        assert getattr(bd, name) and name in reference
