import dataclasses
import json
import random
import shlex

import pytest

from beta_darts_jax import UserError
from beta_darts_jax.genotypes.mobilenet import BLOCKS, OPERATIONS, PUBLISHED, MobileNetGenotype
from beta_darts_jax.genotypes.sizes import Scale, Size
from beta_darts_jax.genotypes.spaces import genotype_classes, parse_genotype

NOISY = PUBLISHED["NoisyDARTS-A"]
REST = "; mb3_3x3" * 5


def all_of(block):
    return MobileNetGenotype([[block] * 4] * 5 + [[block]])


@pytest.mark.parametrize(
    ("genotype", "parameters", "madds", "with_se"),
    [
        (all_of("mb3_3x3"), 3_191_928, 257.4, 3_525_916),
        (all_of("mb6_3x3"), 4_684_776, 472.6, 5_352_316),
        (all_of("mb6_7x7"), 5_103_336, 606.6, 5_770_876),
        (NOISY, 4_882_184, 446.0, 5_547_124),
    ],
)
def test_sizes_are_the_known_ones(genotype, parameters, madds, with_se):
    excited, plain = map(genotype.size, genotype.scales.values())
    assert (plain.parameters, round(plain.madds / 1e6, 1)) == (parameters, madds)
    assert excited.parameters == with_se


def test_a_tiny_network_counted_by_hand():
    genotype = MobileNetGenotype([["mb3_3x3", "skip"]] * 6, widths=[1] * 6)
    scale = Scale(channels=1, layers=4, classes=2, image_size=5, image_channels=1)
    # Weights, output channels and pixels of each convolution. Sides go 5, 3, 2, 1.
    layers = [(18, 2, 9), (18, 2, 9), (2, 1, 9), (80, 80, 1)]
    for before, after in [(9, 4), (4, 1)] + [(1, 1)] * 4:
        layers += [(3, 3, before), (27, 3, after), (3, 1, after)]
    plain = Size(sum(w + 2 * c for w, c, _ in layers) + 162, sum(w * p for w, _, p in layers) + 160)
    assert genotype.size(scale) == plain
    assert genotype.size(dataclasses.replace(scale, squeeze_excite=True)) == plain + Size(60, 36)


def test_every_genotype_is_read_back_and_claimed_by_no_other_space():
    rng = random.Random(0)
    for _ in range(100):
        later = [rng.choices([*OPERATIONS, "my_op2"], k=rng.randrange(5)) for _ in range(6)]
        stages = [[rng.choice(list(BLOCKS)), *each] for each in later]
        genotype = MobileNetGenotype(stages, rng.choices(range(1, 400), k=6))
        text = str(genotype)
        assert shlex.split(f'"{text}"') == shlex.split(f"'{text}'") == [text]
        assert {kind for kind in genotype_classes() if kind.recognizes(text)} == {type(genotype)}
        for each in (text, json.dumps(genotype.to_json())):
            assert parse_genotype(each, operations=["my_op2"]) == genotype
        assert (genotype.size(Scale(16, 4, 10, 32)) is None) == ("my_op2" in text)


@pytest.mark.parametrize(
    "text",
    [
        "noisydarts a",
        str(NOISY).upper(),
        str(NOISY).replace(" mb", "\r\n mb"),
        str(NOISY).replace("; ", "\n"),
        f"“{NOISY};”\n",
        "32: MB6-3, MB3-3. 40: MB6-5, 3×MB6-3. 80: MB6-5, MB6-7, 2×MB6-3.\n"
        "96: 4×MB6-3. 192: MB6-3, 3×MB6-7. 320: MB6-7.",
        "32 :MBConv6 3x3,mb3_k3;MB6–5,3 x MB6 3×3;mb6-5 mb6-7 2*mb6-3;4xMB6-3;mb6-3 3x mb6-7;mb6-7",
    ],
)
def test_it_is_read_as_people_type_it(text):
    assert parse_genotype(text) == NOISY


def test_the_graph_is_a_chain_of_widths():
    (graph,) = MobileNetGenotype.parse(f"8: mb6_5x5 skip{REST}").graphs()
    assert graph.nodes == ("in", "8", "8", "40", "80", "96", "192", "320")
    assert [edge[:2] for edge in graph.edges] == [(node, node + 1) for node in range(7)]
    assert graph.operations == ["mb6_5x5", "skip", *["mb3_3x3"] * 5]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("mb3_3x3 mb6_3x3", "6 stages, not 1"),
        (f"mb3_3x3; mb3_3x3{REST}", "6 stages, not 7"),
        (f"skip mb3_3x3{REST}", "Stage 1 starts with skip"),
        (f"mine{REST}", "Stage 1 starts with mine"),
        (f"24:{REST}", "Stage 1 starts with nothing"),
        (f"0: mb3_3x3{REST}", "Stage 1's width is 0"),
        (f"wide: mb3_3x3{REST}", "Stage 1 has the width 'wide'"),
        (f"{'9' * 5000}: mb3_3x3{REST}", "Stage 1 has the width"),
        (f"MB4-3{REST}", "unknown operation 'mb4_3x3'"),
        (f"mb6_3x5{REST}", "unknown operation 'mb6_3x5'"),
        (f"mb6_3x3 skp{REST}", "Did you mean skip"),
        (f"999×mb6_3x3{REST}", "unknown operation"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_named(text, named):
    with pytest.raises(UserError, match=named):
        parse_genotype(text, operations=["mine"])
