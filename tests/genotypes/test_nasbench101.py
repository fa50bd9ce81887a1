import collections
import itertools
import json
import random

import numpy as np
import pytest

from beta_darts_jax import UserError, parse_genotype
from beta_darts_jax.genotypes.nasbench101 import OPERATIONS, PARENT_COUNTS, Cell

POOL, CONV3, CONV1 = OPERATIONS
LINE = f"1:{CONV1}(0) 2:{CONV3}(0) 3:{POOL}(2) output(1,3)"
MATRIX = [[0, 1, 1, 0, 0], [0, 0, 0, 0, 1], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1], [0, 0, 0, 0, 0]]
OPS = ["input", CONV1, CONV3, POOL, "output"]


def wirings(number):
    counts = enumerate(PARENT_COUNTS[number], 1)
    return itertools.product(*(itertools.combinations(range(n), count) for n, count in counts))


def least_form(cell):
    """By brute force: the least description over all numberings of the blocks."""
    output = len(cell.parents)
    edges = [(a, b) for b, sources in enumerate(cell.parents, 1) for a in sources]

    def form(order):
        name = (0, *order, output)
        labels = sorted(zip(order, cell.operations, strict=True))
        return tuple(labels), tuple(sorted((name[a], name[b]) for a, b in edges))

    return min(map(form, itertools.permutations(range(1, output))))


def test_the_known_hashes():
    assert Cell.of([[0]], []).hash == "043721b9c7fe8c5fad811d47d83132ec"
    assert Cell.of([[0], [1]], [CONV3]).hash == "b49ac8c578b4561d79ac7087988f1c61"


def test_hashes_are_equal_just_where_cells_are_isomorphic():
    rng = random.Random(0)
    cells = {Cell.of(w, rng.choices(OPERATIONS[:2], k=4)) for w in wirings(2) for _ in range(3)}
    pairs = {(cell.hash, least_form(cell)) for cell in cells}
    assert len(pairs) == len(dict(pairs)) == len({form for _, form in pairs}) < len(cells)


def test_pruning_keeps_the_nodes_on_a_path_from_input_to_output():
    rng = np.random.default_rng(0)
    for _ in range(200):
        matrix, names = np.triu(rng.random((6, 6)) < 0.35, 1).astype(int), list("abcd")
        reach = np.linalg.matrix_power(matrix + np.eye(6), 6) > 0
        kept = np.flatnonzero(reach[0] & reach[:, -1])
        pruned = matrix[np.ix_(kept, kept)]
        if not len(kept) or pruned.sum() > 9:
            with pytest.raises(UserError, match=r"no path|allows 7 and 9"):
                Cell.from_matrix(matrix, names)
        else:
            cell = Cell.from_matrix(matrix, names)
            assert cell.matrix == pruned.tolist()
            assert list(cell.operations) == [names[node - 1] for node in kept[1:-1]]
            assert Cell.parse(str(cell), names) == cell


def test_a_cell_knows_the_spaces_that_derive_it():
    derived = collections.defaultdict(set)
    for number in PARENT_COUNTS:
        for cell in {Cell.of(each, [POOL] * (len(each) - 1)) for each in wirings(number)}:
            derived[cell.hash].add(number)
    subsets = [itertools.product((0, 1), repeat=node) for node in range(1, 6)]
    others = random.Random(0).sample(list(itertools.product(*subsets)), 1500)
    outcomes = set()
    for parents in [*wirings(1), *([np.flatnonzero(row) for row in rows] for rows in others)]:
        if all(map(len, parents)) and sum(map(len, parents)) <= 9:
            cell = Cell.of(parents, [POOL] * 4)
            assert set(cell.spaces) == derived[cell.hash]
            outcomes.add(cell.spaces)
    assert {(), (1,), (2,), (3,), (1, 3)} <= outcomes


@pytest.mark.parametrize(
    "text",
    [
        LINE,
        f"seed 0: “{LINE.upper()}”.",
        f"1: {CONV1} (0),\r\n2: conv3x3(0); 3:maxpool3×3( 2 ) 4:{POOL}(1)\noutput (3, 1)",
        json.dumps({"genotype": LINE, "structure": {"matrix": MATRIX, "ops": OPS}}),
        json.dumps({"ops": OPS, "matrix": MATRIX}, indent=2),
        str((MATRIX, OPS)),
        f"{np.array(MATRIX, float)}\n{OPS}",
        str({"module_adjacency": np.array(MATRIX, np.int8), "module_operations": OPS}),
        f"api.ModelSpec(matrix={MATRIX},".replace("],", "],  # input (0)\n")
        + " ops=[INPUT, CONV1X1, CONV3X3, MAXPOOL3X3, OUTPUT])",
    ],
    ids=range(9),
)
def test_forms_that_people_write(text):
    assert str(parse_genotype(text)) == LINE


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (LINE.replace("maxpool", "avgpool"), "Block 3 has the unknown operation"),
        (LINE.replace("(2)", "(3)"), "Node 3 reads node 3"),
        (LINE.replace("2:", "5:"), "numbered from 1"),
        (LINE.replace("(2)", "(2"), "numbered from 1"),
        (f"{POOL}(0) output(0)", "numbered from 1"),
        (LINE[:-4], "no whole"),
        (f"{LINE} output(0)", "several"),
        (str((np.transpose(MATRIX).tolist(), OPS)), "above its diagonal"),
        (str((MATRIX[:-1], OPS)), "matrix of 5×5"),
        (str(OPS), "no whole"),
        ("0" * 32, "lookup HASH"),
    ],
    ids=lambda value: f"{value:.20}",
)
def test_mistakes_are_named(text, named):
    with pytest.raises(UserError, match=named):
        parse_genotype(text)
