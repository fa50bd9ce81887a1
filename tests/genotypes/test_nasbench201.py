import random

import pytest

from beta_darts_jax import UserError
from beta_darts_jax.genotypes.nasbench201 import OPERATIONS, Cell, all_cells
from beta_darts_jax.genotypes.sizes import Scale, Size

BEST = "|nor_conv_3x3~0|+|nor_conv_3x3~0|nor_conv_3x3~1|+|skip_connect~0|nor_conv_3x3~1|nor_conv_3x3~2|"  # noqa: E501


def test_every_cell_round_trips_and_knows_its_position():
    for position, cell in enumerate(all_cells()):
        assert Cell.parse(str(cell)) == cell and cell.position == position


def test_indices_and_sizes_are_the_benchmarks():
    assert str(Cell.parse("9930")) == BEST
    assert Cell(("skip_connect",) * 6).index == 1835
    assert [Cell.parse(index).parameters() for index in ("0", "1")] == [129_306, 802_426]


@pytest.mark.parametrize(("large", "small"), [(0, 0), (5, 0), (0, 6), (2, 3)])
def test_sizes_follow_the_closed_form(large, small):
    cell = Cell((*["nor_conv_3x3"] * large, *["nor_conv_1x1"] * small, *["avg_pool_3x3"] * 6)[:6])
    assert cell.size(Scale(16, 5, 10, 32)) == Size(
        73_306 + 243_040 * large + 28_000 * small,
        7_783_040 + 35_389_440 * large + 3_932_160 * small,
    )
    assert Cell(("mine",) * 6).size(Scale(16, 5, 10, 32)) is None


@pytest.mark.parametrize(
    "text",
    [
        f"  '{BEST}'\n",
        BEST.upper(),
        BEST.replace("+", " +\n "),
        BEST.strip("|"),
        BEST.replace("skip_connect~0|nor_conv_3x3~1", "nor_conv_3x3~1|skip_connect~0"),
    ],
)
def test_harmless_differences_give_the_same_cell(text):
    assert str(Cell.parse(text)) == BEST


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (BEST.replace("skip_connect", "skip_conect"), "Node 3 .*'skip_conect'.*mean skip_connect"),
        (BEST.replace("~2", "~1"), "Node 3 is"),
        (BEST.replace("~2", "~3"), "Node 3 is"),
        (BEST.replace("~0", "", 1), "Node 1 is"),
        (BEST + "none~3|", "Node 3 is"),
        (BEST.rpartition("+")[0], "2 node"),
        ("", "1 node"),
        ("15625", "no cell 15625"),
        ("-1", "1 node"),
        ("9" * 5000, "no cell"),
    ],
)
def test_mistakes_are_named(text, named):
    with pytest.raises(UserError, match=named):
        Cell.parse(text)


def test_one_wrong_character_never_gives_another_cell():
    rng, refused = random.Random(0), 0
    for _ in range(3000):
        cell = Cell(tuple(rng.choices(OPERATIONS, k=6)))
        text = str(cell)
        place = rng.randrange(len(text))
        typo = text[:place] + rng.choice(["", *"0123x|~+_n "]) + text[place + rng.randrange(2) :]
        try:
            assert Cell.parse(typo) == cell
        except UserError:
            refused += 1
    assert refused > 2000
