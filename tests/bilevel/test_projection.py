"""DARTS+PT against a direct version."""

import dataclasses
import functools

import chex
import jax
import numpy as np
import pytest

from beta_darts_jax.bilevel.projection import ProjectionProgram
from beta_darts_jax.choices import Mixture
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.records.results import Status
from tests.bilevel import oracle, toy

pytestmark = pytest.mark.usefixtures("float64")

TUNING_EPOCHS = 2
TUNING_STEPS = TUNING_EPOCHS * toy.STEPS_PER_EPOCH


def search_and_project(seed=0):
    """After DARTS- with Beta-Decay, whose last λ and auxiliary skip carry on."""
    settings = {"alpha_lr": 0.05, "lambda_max": 2, "weight_lr": 0.1}
    search, numbers = toy.program_and_numbers("darts-minus", seed=seed, **settings)
    searched, _ = toy.run(search, numbers)
    program = ProjectionProgram(search, TUNING_EPOCHS)
    fresh = toy.start(program, numbers, toy.images_and_labels())
    inherited = program.inherit(fresh, searched[-1], len(searched) - 1)
    return searched[-1], *toy.run(program, numbers, inherited)


def scores_without_each_option(measure, state, epoch, row, pool):
    scores = []
    for option in range(4):
        beta = epoch.relaxation()(state.alpha)
        beta["cell"][row, option] = 0
        of_batch = functools.partial(measure, state.kernels, beta, skip=epoch.skip)
        scores.append(oracle.mean_over_pool(of_batch, pool, *toy.images_and_labels()))
    return np.array(scores)


def test_each_row_keeps_the_option_that_is_missed_most_with_tuning_in_between():
    searched, states, projection = search_and_project()
    assert len(states) - 1 == 2 * TUNING_STEPS + 1
    recipe = oracle.Recipe(alpha_lr=0.05, strength=(0, 2), skip=(1, 0), weight_lr=(0.01, 0.01))
    expected, pool = oracle.State.of(searched.search), searched.subsets.alpha_pool

    for turn, decision in enumerate(projection.decisions):
        first, row = turn * TUNING_STEPS, "xyz".index(decision.row)
        chex.assert_trees_all_close(
            (states[first].search.weights["kernels"], states[first].search.alpha),
            (expected.kernels, expected.alpha),
            atol=1e-9,
        )
        arguments = expected, oracle.Epoch(recipe, toy.EPOCHS - 1), row, pool
        accuracies = scores_without_each_option(oracle.accuracy, *arguments)
        losses = scores_without_each_option(oracle.loss, *arguments)
        option = np.lexsort((-losses, accuracies.round(9)))[0]
        assert decision.accuracies == pytest.approx(dict(zip("abcd", accuracies, strict=True)))
        assert decision.option == "abcd"[option]

        recipe = dataclasses.replace(recipe, fixed_rows=(*recipe.fixed_rows, (row, option)))
        for index in range(first, min(first + TUNING_STEPS, len(states) - 1)):
            later = index + toy.EPOCHS * toy.STEPS_PER_EPOCH
            batches = jax.device_get(toy.batches_of(states[index].subsets, later))
            oracle.Epoch(recipe, toy.EPOCHS - 1).step(expected, *batches, jax.random.key(0))

    assert str(projection.status) == "finished"
    assert projection.genotype == "".join("abcd"[option] for _, option in sorted(recipe.fixed_rows))
    assert projection.genotype != toy.Toy().derive(expected.alpha)


def test_among_equal_accuracies_the_highest_loss_decides():
    for seed in range(100):
        searched, _, projection = search_and_project(seed)
        decision, epoch = projection.decisions[0], oracle.Epoch(oracle.Recipe(skip=(1, 0)), 9)
        state, row = oracle.State.of(searched.search), "xyz".index(decision.row)
        pool = searched.subsets.alpha_pool
        losses = scores_without_each_option(oracle.loss, state, epoch, row, pool)
        accuracies = np.round(list(decision.accuracies.values()), 9)
        worst = np.flatnonzero(accuracies == accuracies.min())
        assert decision.option == "abcd"[worst[losses[worst].argmax()]]
        if decision.option != "abcd"[worst[0]]:
            return
    pytest.fail("no seed had a tie that the loss had to decide")


def test_every_row_is_decided_once_in_an_order_that_depends_on_the_seed():
    projections = (search_and_project(seed)[2] for seed in range(4))
    orders = {"".join(decision.row for decision in each.decisions) for each in projections}
    assert len(orders) > 1 and all(sorted(order) == ["x", "y", "z"] for order in orders)


def test_on_own_data_each_class_counts_the_same():
    images, labels = toy.images_and_labels()
    data = images, np.where(np.arange(44) % 8 == 0, labels, 0)
    search, numbers = toy.program_and_numbers("darts")
    split = dataclasses.replace(toy.SAMPLER.split, stratified=True)
    sampler = dataclasses.replace(toy.SAMPLER, split=split)
    program = ProjectionProgram(dataclasses.replace(search, sampler=sampler), 1)
    fresh = jax.device_get(toy.start(program, numbers, data))
    state = jax.device_get(toy.advance(program, fresh, np.int32(0), numbers, data)[0])
    (decision,) = program.summarize(state, 1, Status.RUNNING, 0).decisions

    pool, mixing = fresh.subsets.alpha_pool, jax.nn.softmax(fresh.search.alpha["cell"])
    variables = {"params": fresh.search.weights, "batch_stats": fresh.search.batch_stats}
    truth, plain = data[1][pool], []
    for column, option in enumerate("abcd"):
        mixture = Mixture({"cell": mixing.at["xyz".index(decision.row), column].set(0)})
        logits = [
            toy.Toy().apply(
                variables, (images[part] / 255 - 0.5) / 0.25, mixture,
                Mode(True, np.ones(len(part))), mutable="batch_stats",
            )[0]
            for part in np.split(pool, [8, 16])
        ]  # fmt: skip
        is_right = np.concatenate(logits).argmax(1) == truth
        recalls = [is_right[truth == each].mean() for each in set(truth)]
        assert decision.accuracies[option] == pytest.approx(np.mean(recalls))
        plain.append(is_right.mean())
    assert plain != pytest.approx(list(decision.accuracies.values()), abs=0.02)
