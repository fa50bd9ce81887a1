"""A whole training of a linear network against NumPy."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.records.results import Status
from beta_darts_jax.spaces.network import Logits, Network
from beta_darts_jax.training.program import Numbers, TrainingProgram
from beta_darts_jax.training.schedules import rate_share
from beta_darts_jax.training.step import score

CLASSES, EPOCHS, BATCH, COUNTS = 7, 3, 8, (13, 10)


class Linear(Network):
    """Two heads. The rate of drop path is a term of the first, so that it can be seen."""

    @nn.compact
    def __call__(self, images, mode, drops=None):
        kernels = self.param("kernels", nn.initializers.normal(1.0), (2, 3, CLASSES), float)
        self.variable("batch_stats", "unused", jnp.zeros, 1)
        main, auxiliary = images[None, :, 0, 0] @ kernels
        return Logits(main * (1 + drops.paths * drops.progress) if drops else main, auxiliary)


def linear_program(counts, nesterov=False):
    return TrainingProgram(
        *(Linear(classes=CLASSES), counts, (1, 1, 3), Preprocessing((0.5,), (0.25,), 0, False)),
        *(False, EPOCHS, BATCH, "cosine", nesterov, True, 0, 0.0),
    )


@pytest.mark.parametrize(("nesterov", "clip"), [(False, 0.6), (True, 0.0)])
def test_training_and_scoring_follow_the_recipe(float64, nesterov, clip):
    rng = np.random.default_rng(0)
    data = [(rng.integers(256, size=(n, 1, 1, 3)), rng.integers(CLASSES, size=n)) for n in COUNTS]
    program = linear_program(COUNTS, nesterov)
    numbers = Numbers(0, 0.3, 0, 0.9, 0.01, clip, 0.1, 0.4, 0.2, learning_rate_min=0.1)
    state, step = program.init(numbers, data), jax.jit(program.step)
    kernels, buffer, orders = np.array(state.training.weights["kernels"]), 0, set()
    inputs, losses = [(images[:, 0, 0] / 255 - 0.5) * 4 for images, _ in data], np.zeros(EPOCHS)

    for index in range(program.total_steps):
        state, status = step(state, index, numbers, data)
        assert status == (Status.FINISHED if index == 2 * EPOCHS + 1 else Status.RUNNING)
        epoch, position = divmod(index, 2)
        if epoch == EPOCHS:
            continue
        orders.add(tuple(state.order.tolist()))
        chosen = np.asarray(state.order)[position * BATCH :][:BATCH]
        x, labels = inputs[0][chosen], data[0][1][chosen]
        gains = np.array([1 + 0.2 * epoch / EPOCHS, 1])[:, None, None]
        shares = softmax(gains * (x @ kernels), axis=2)
        losses[epoch] -= np.log(shares[0, np.arange(len(x)), labels]).sum() / COUNTS[0]
        errors = shares - (0.9 * np.eye(CLASSES)[labels] + 0.1 / CLASSES)
        gradient = np.array([1, 0.4])[:, None, None] * gains * (x.T @ errors) / len(x)
        share = min(1, (clip or math.inf) / (np.linalg.norm(gradient) + 1e-6))  # As in PyTorch.
        gradient = share * gradient + 0.01 * kernels
        buffer = 0.9 * buffer + gradient
        rate = 0.1 + 0.1 * (1 + math.cos(math.pi * epoch / EPOCHS))
        kernels = kernels - rate * (gradient + 0.9 * buffer if nesterov else buffer)

    assert len(orders) == EPOCHS and all(sorted(each) == list(range(13)) for each in orders)
    run = program.summarize(jax.device_get(state), program.total_steps, Status.FINISHED, 0)
    np.testing.assert_allclose(run.variables["params/kernels"], kernels, atol=1e-9)
    np.testing.assert_allclose([epoch.train_loss for epoch in run.history], losses, atol=1e-9)
    hits = np.argsort(-inputs[1] @ kernels[0], axis=1) == data[1][1][:, None]
    assert (run.top1, run.top5) == pytest.approx((10 * hits[:, 0].sum(), 10 * hits[:, :5].sum()))
    np.testing.assert_allclose(run.predictions.logits, inputs[1] @ kernels[0], atol=1e-8)
    np.testing.assert_array_equal(run.predictions.labels, data[1][1])
    np.testing.assert_array_equal(run.predictions.predicted, (inputs[1] @ kernels[0]).argmax(1))


@pytest.mark.parametrize(("count", "skip", "moves"), [(9, 1, False), (9, 0, True), (12, 1, True)])
def test_only_a_short_last_batch_is_skipped(count, skip, moves):
    data = [(np.full((count, 1, 1, 3), 200), np.zeros(count, int))] * 2
    program, numbers = linear_program((count, count)), Numbers(0, 0.01, *[0] * 7)
    numbers, step = numbers._replace(skip_short_batch=skip), jax.jit(program.step)
    kernels, state = [], program.init(numbers, data)
    for index in range(3):
        kernels.append(state.training.weights["kernels"])
        state, _ = step(state, index, numbers, data)
    assert [(kernels[n] != kernels[n + 1]).any() for n in (0, 1)] == [True, moves]


def test_a_large_scored_set_keeps_no_logits():
    state = jax.eval_shape(linear_program((8, 10**6)).init, Numbers(*[0] * 9), None)
    assert state.answers.logits is None and state.answers.predicted.shape == (10**6,)


def test_the_imagenet_schedule_warms_up_then_falls_with_a_slow_tail():
    expected = [(e + 1) / 5 for e in range(5)] + [(245 - e) / 245 for e in range(5, 245)]
    expected += [(250 - e) / (5 * 245) for e in range(245, 250)]
    np.testing.assert_allclose(rate_share("linear", jnp.arange(250), 250, 5), expected, rtol=1e-6)


@pytest.mark.parametrize("epochs", range(1, 12))
def test_a_short_linear_schedule_starts_at_one_and_never_rises_or_stops(epochs):
    shares = np.asarray(rate_share("linear", jnp.arange(epochs), epochs, 0))
    assert shares[0] == 1 and (np.diff(shares) <= 0).all() and shares[-1] > 0


def test_equal_logits_are_no_free_hits():
    _, top1, top5 = score(jnp.zeros((11, 10)), jnp.arange(-1, 10))
    assert (top1, top5) == (1, 5)
