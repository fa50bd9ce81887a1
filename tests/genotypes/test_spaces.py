import json
import re

import pytest

from beta_darts_jax import UserError
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.genotypes import mobilenet, nasbench101
from beta_darts_jax.genotypes.darts import PUBLISHED
from beta_darts_jax.genotypes.nasbench201 import Cell
from beta_darts_jax.genotypes.spaces import parse_genotype

EXAMPLES = {
    "nasbench201": Cell.parse("9930"),
    "darts": PUBLISHED["CNAS"],
    "mobilenet": mobilenet.MobileNetGenotype([["mb3_3x3", "skip"]] * 6),
    **dict.fromkeys(nasbench101.SPACE_NUMBERS, nasbench101.Cell.of([[0], [0, 1]], ["maxpool3x3"])),
}


@pytest.mark.parametrize("space", SPACES)
def test_each_space_is_recognised_in_text_json_and_windows_files(space, tmp_path):
    example, path = EXAMPLES[space], tmp_path / "a|b~1 Genotype(.txt"
    path.write_bytes(f"{example}\n\n".replace(", ", ",\r\n").encode("utf-8-sig"))
    for text in (str(example), json.dumps(example.to_json()), path, str(path)):
        assert parse_genotype(text) == parse_genotype(text, space) == example
    assert space.startswith(example.space) and example.graphs()[0].name == example.main_cell
    assert [o for graph in example.graphs() for o in graph.operations] == list(example.operations)


@pytest.mark.parametrize("space", SPACES)
def test_operations_add_to_the_spaces_own(space):
    text = re.sub(r"skip\w*|maxpool3x3", "mine", str(EXAMPLES[space]))
    for operations in (["mine"], ["none", "mine"]):
        assert str(parse_genotype(text, operations=operations)) == text
    with pytest.raises(UserError, match="unknown operation 'mine'"):
        parse_genotype(text)


def test_a_log_prefix_and_a_file_of_the_same_name_do_not_mislead(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "CNAS").write_text("9930")
    assert parse_genotype(f"10:01 | INFO | {EXAMPLES['darts']}") == parse_genotype("CNAS")
    assert parse_genotype("./CNAS") == EXAMPLES["nasbench201"]


def test_mistakes_are_named(tmp_path):
    files = {"wide": "CNAS".encode("utf-16"), "large": b" " * 200_000, "cut": b"Genotype(["}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for arguments, named in {
        (tmp_path / "wide",): "wide: it is not UTF-8",
        (tmp_path / "large",): "large: it is over",
        (tmp_path / "cut",): "cut: .*cut off",
        ("absent.txt",): "neither a genotype nor a file",
        ("pcdarts",): "Did you mean P",
        ("x" * 1_000_000,): "neither",
        ("CNAS", "nasbench201"): "of the space darts, not nasbench201",
        ("CNAS", "dart"): "did you mean darts",
    }.items():
        with pytest.raises(UserError, match=named):
            parse_genotype(*arguments)
