"""What can be checked without running anything: arguments, names and links."""

import dataclasses
import functools
import inspect
import math
import re
from types import SimpleNamespace

import pytest
import tyro

import beta_darts_jax as bd
from beta_darts_jax.cli.main import COMMANDS
from beta_darts_jax.config.methods import METHODS
from tests.docs.manual import (
    NOT_RUN,
    PAGES,
    ROOT,
    Command,
    Page,
    Snippet,
    searches_of,
    write_extensions,
)

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
ALL_COMMANDS = [command for page in PAGES.values() for command in page.commands]


@pytest.fixture
def check(launch, monkeypatch, tmp_path):
    """The exit code of a command that is parsed and validated, and not run."""

    def validated(command):
        config = getattr(command, "config", None)
        if isinstance(config, bd.SearchConfig):
            for search in searches_of(config):
                search.resolved(1.0, math.log(10))
        return SimpleNamespace(run=str)

    def without_body(target, cli=tyro.cli, **options):
        """For the scripts that hand tyro a function to call."""
        if inspect.isfunction(target):
            target = functools.wraps(target)(lambda *_, **__: None)
        return cli(target, **options)

    monkeypatch.chdir(tmp_path)
    write_extensions()
    monkeypatch.setattr(tyro, "cli", without_body)
    return functools.partial(launch, instead=validated)


@each_page
def test_every_command_is_accepted(page, check):
    for command in page.commands:
        assert command.words or not command.is_run, f"Add `{command.text}` to NOT_RUN."
        assert not command.words or check(command.words) == 0, command.text


@pytest.mark.parametrize(
    "text",
    [
        "beta-darts train DARTS_V2 --auto-augment True",
        "beta-darts search --method gdas --auxiliary-skip 1",
        "python experiments/table07.py --plan --collect",
        "python experiments/speed/run.py --parts nothing",
    ],
)
def test_a_wrong_command_would_be_noticed(text, check):
    assert check(Command(text).words) == 2


def test_no_step_of_a_page_is_overlooked(tmp_path):
    page = Page(tmp_path / "page.md")
    page.path.write_text(
        "```sh\nls && .venv/bin/beta-darts count \\\n darts  # Why.\n```\n"
        "`beta-darts count`, or `beta-darts lookup\n0`:\n```python\nx = 1\n```\n```text\nx\n```\n"
    )
    *commands, snippet = page.steps
    expected = [[], ["beta-darts", "count", "darts"], ["beta-darts", "lookup", "0"]]
    assert [each.words for each in commands] == expected and snippet == Snippet("x = 1\n")

    page.path.write_text("```\nbeta-darts count\n```\n")
    with pytest.raises(ValueError, match="mark this block"):
        list(page.steps)


def test_each_reason_not_to_run_still_applies():
    for pattern in NOT_RUN:
        assert any(re.search(pattern, command.text) for command in ALL_COMMANDS)


@each_page
def test_every_snippet_is_python_that_uses_public_names(page):
    for snippet in page.snippets:
        compile(snippet.code, page.path, "exec")
    assert set(re.findall(r"\bbd\.(\w+)", page.text)) <= set(bd.__all__)


@each_page
def test_every_link_resolves(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.prose):
        target = page.path.parent / file if file else page.path
        assert target.exists(), file
        assert not anchor or anchor in Page(target).anchors, f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+)\.md\)", PAGES["README"].text.partition("## Manual")[2])
    assert sorted(["README", *listed]) == sorted(PAGES)


def test_every_option_in_the_text_exists(check, capsys):
    scripts = {command.words[1] for command in ALL_COMMANDS if command.words[:1] == ["python"]}
    for program in [
        *(("beta-darts", name) for name in COMMANDS),
        *(("python", s) for s in scripts),
    ]:
        assert check([*program, "--help"]) == 0
    known = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    for page in PAGES.values():
        spans = [span for span in re.findall(r"`([^`]+)`", page.prose) if span.startswith("--")]
        assert set(re.findall(r"--[\w-]+", " ".join(spans))) <= known, page.path


def test_every_setting_method_script_and_public_name_is_documented():
    text = "".join(page.text for page in PAGES.values())
    configs = bd.CompareConfig, bd.TrainConfig, bd.ClusterConfig, bd.ReproductionConfig
    for field in (field for config in configs for field in dataclasses.fields(config)):
        option = rf"--{field.name.replace('_', '-')}[` ]"
        assert field.name == "architecture" or re.search(option, text), field.name
    for method in METHODS:
        assert f"`{method}`" in text
    for script in ROOT.glob("experiments/*.py"):
        assert script.stem in text or "__main__" not in script.read_text("utf-8")
    for name in bd.__all__:
        assert getattr(bd, name) and name in PAGES["python"].text
