"""What holds for every genotype, split and config, on seeded random ones."""

import contextlib
import dataclasses
import json
import random

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.cli import main as cli
from beta_darts_jax.config.checks import OneOf, rules_of
from beta_darts_jax.config.methods import METHODS, SLOTS
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.data.listing import TEST, TRAIN
from beta_darts_jax.data.own import OwnData
from beta_darts_jax.data.search_sets import SearchSet
from beta_darts_jax.data.splits import draw_used, proxy_split
from beta_darts_jax.genotypes import nasbench101
from beta_darts_jax.records.files import to_json
from beta_darts_jax.records.identity import Identity
from tests.genotypes.test_spaces import EXAMPLES


def successes(make, count):
    """The first results of `make(rng)` that it does not refuse."""
    found = []
    for seed in range(30 * count):
        with contextlib.suppress(bd.UserError):
            found.append(make(random.Random(seed)))
        if len(found) == count:
            return found
    pytest.fail(f"Only {len(found)} were accepted.")


def random_genotype(rng, space):
    if not (number := nasbench101.SPACE_NUMBERS.get(space)):
        return EXAMPLES[space].drawn(rng)
    counts = nasbench101.PARENT_COUNTS[number]
    parents = [rng.sample(range(node), count) for node, count in enumerate(counts, 1)]
    return nasbench101.Cell.of(parents, rng.choices(nasbench101.OPERATIONS, k=len(counts) - 1))


@pytest.mark.parametrize("space", SPACES)
def test_a_genotype_survives_printing_and_retyping(space, effort):
    for genotype in successes(lambda rng: random_genotype(rng, space), 20 * effort):
        text = str(genotype)
        forms = text, json.dumps(genotype.to_json(), indent=1), f"  {text}\r\n", f"“{text}”"
        for form in (*forms, text.replace(" ", "\n"), text.replace("conv", "CONV")):
            parsed = bd.parse_genotype(form)
            assert (parsed, hash(parsed), str(parsed)) == (genotype, hash(genotype), text)


def random_images(rng):
    """With uneven classes and groups, and some copies. The first pixel tells them apart."""
    count = rng.integers(30, 120)
    originals = np.where(rng.random(count) < 0.1, rng.integers(count, size=count), np.arange(count))
    images = rng.integers(256, size=(count, 8, 8), dtype=np.uint8)
    images[:, 0, 0] = np.arange(count)
    labels = np.r_[0, 1, rng.choice(4, count - 2, p=rng.dirichlet([2] * 4))]
    return images[originals], labels[originals], rng.integers(rng.integers(20, 200), size=count)


@pytest.mark.usefixtures("empty_home")
def test_splits_part_all_images_by_group_and_copy_whatever_their_order(effort):
    for rng in map(np.random.default_rng, range(10 * effort)):
        (images, labels, groups), share = random_images(rng), rng.uniform(0.1, 0.4)
        source = bd.from_arrays(images, labels, groups=groups)
        own, order = OwnData.open(source, test_share=share), rng.permutation(len(labels))
        shuffled = bd.from_arrays(images[order], labels[order], groups=groups[order])
        assert (OwnData.open(shuffled, test_share=share).splits == own.splits[order]).all()

        searched = SearchSet.open(source, test_share=share, weight_share=rng.uniform(0.3, 0.7))
        pixels = searched.in_memory.images[:, 0, 0, 0]
        sides = *np.split(pixels, [searched.boundary]), images[own.indices(TEST), 0, 0]
        assert sorted(np.concatenate(sides)) == sorted(images[:, 0, 0])
        members = [np.isin(images[:, 0, 0], side) for side in sides]
        assert sum(len(set(groups[each])) for each in members) == len(set(groups))
        assert set(labels[members[0]]) == set(labels[own.indices(TRAIN)]) == set(labels)


def test_a_proxy_takes_its_share_from_disjoint_images(effort):
    sample = bd.load_images()
    for rng in map(np.random.default_rng, range(50 * effort)):
        fraction, share = rng.uniform(0.002, 0.02), rng.uniform(0.1, 0.9)
        images = SearchSet.of(sample)
        if rng.random() < 0.5:
            images = dataclasses.replace(images, boundary=round(1000 * share))
        split = proxy_split(images, fraction, share)
        used = draw_used(rng, sample.labels, split)
        assert len(set(used)) == len(used) == pytest.approx(50_000 * fraction, abs=1)
        assert split.weight_images == pytest.approx(share * len(used), abs=1.5)
        if split.stratified:
            assert used[: split.weight_images].max() < split.boundary
            assert used[split.weight_images :].min() >= split.boundary


def random_settings(rng, rules):
    def value(rule):
        if isinstance(rule, OneOf):
            return rng.choice(rule.options)
        if rule.kind is int:
            return rng.randint(rule.low, min(rule.high, rule.low + 40))
        return rng.uniform(rule.low, min(rule.high, 1)) * rng.choice([1, 1e-7])

    return {name: value(rules[name]) for name in rng.sample(sorted(rules), rng.randrange(6))}


def resolved(config):
    if isinstance(config, bd.SearchConfig):
        return config.resolved(1.0, 2.3)
    space = config.architecture
    config = config.with_recipe(space, False).with_network(space, 16, 5, 21)
    return config.with_images(space, config.image_size or 32, 50_000, True)


def random_config(rng, command):
    if command == "search":
        names = {"space": rng.choice(list(SPACES)), "method": rng.choice(list(METHODS))}
        slots = {name: OneOf(built_in) for name, built_in in SLOTS.items() if built_in}
        config = bd.SearchConfig(**names | random_settings(rng, rules_of(bd.SearchConfig) | slots))
    else:
        space = rng.choice(["nasbench201", "darts", "mobilenet"])
        config = bd.TrainConfig(
            architecture=space, **random_settings(rng, rules_of(bd.TrainConfig))
        )
    return config, resolved(config)


@pytest.mark.parametrize("command", ["search", "train"])
def test_a_recorded_config_names_the_same_run(command, effort):
    for _, config in successes(lambda rng: random_config(rng, command), 100 * effort):
        again = type(config)(**json.loads(to_json(vars(config))))
        assert again == config and hash(again) == hash(config)
        recorded = Identity(json.loads(to_json(config.settings())), {"fingerprint": ""})
        if getattr(again, "architecture", None) == "mobilenet":  # Its depth may not be given.
            again = dataclasses.replace(again, layers=None)
        anew = Identity(resolved(again).settings(), {"fingerprint": ""})
        assert not recorded.differences(anew) and recorded.digest() == anew.digest()


@pytest.mark.parametrize("command", ["search", "train"])
def test_the_command_line_gives_the_config_that_python_does(command, effort, monkeypatch):
    def words(name, value):
        option = name.replace("_", "-")
        if name == "architecture":
            return [value]
        if isinstance(value, bool):
            return [f"--{'no-' * (not value)}{option}"]
        return [f"--{option}", str(value)]

    parsed = []
    monkeypatch.setattr(cli.COMMANDS[command], "run", lambda self: parsed.append(self.config))
    for config, _ in successes(lambda rng: random_config(rng, command), 3 * effort):
        given = {k: v for k, v in vars(config).items() if v != getattr(type(config), k, None)}
        assert cli.main([command, *(w for each in given.items() for w in words(*each))]) == 0
        assert parsed.pop() == config
