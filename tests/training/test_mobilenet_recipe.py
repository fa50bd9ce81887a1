"""RMSProp, its schedule, weight averaging and accumulation on a toy network, against NumPy."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import log_softmax, softmax

from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.layers.normalization import BatchNorm
from beta_darts_jax.records.results import Status
from beta_darts_jax.spaces.network import Drops, Logits, Network
from beta_darts_jax.training.optimizers import outside_norms
from beta_darts_jax.training.program import Numbers, TrainingProgram
from beta_darts_jax.training.schedules import rate_share
from beta_darts_jax.training.step import init_training, train_step

CLASSES, EPOCHS, BATCH, PART, COUNTS = 4, 3, 8, 3, (13, 10)


class Normalized(Network):
    """The chance of dropout is a term of the logits, so that it can be seen."""

    @nn.compact
    def __call__(self, images, mode, drops=None):
        kernel = self.param("kernel", nn.initializers.normal(1.0), (3, CLASSES), float)
        logits = BatchNorm(3, name="stem_norm")(images, mode)[:, 0, 0] @ kernel
        return Logits(logits * (1 + drops.features) if drops else logits)


def part_gradient(weights, x, labels):
    """Also the sum of the losses."""
    standard = (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)
    hidden = standard * weights["scale"] + weights["bias"]
    shares = softmax(1.2 * hidden @ weights["kernel"], axis=1)
    errors = 1.2 * (shares - (0.9 * np.eye(CLASSES)[labels] + 0.1 / CLASSES))
    back = errors @ weights["kernel"].T
    sums = {"kernel": hidden.T @ errors, "scale": (back * standard).sum(0), "bias": back.sum(0)}
    return sums, -np.log(shares[np.arange(len(x)), labels]).sum()


def by_last_name(variables):
    leaves = jax.tree.leaves_with_path(variables)
    return {path[-1].key.split("/")[-1]: np.array(leaf) for path, leaf in leaves}


def test_a_whole_training_follows_the_recipe(float64):
    rng = np.random.default_rng(0)
    data = [(rng.integers(256, size=(n, 1, 1, 3)), rng.integers(CLASSES, size=n)) for n in COUNTS]
    program = TrainingProgram(
        *(Normalized(classes=CLASSES, micro_batch_size=PART), COUNTS, (1, 1, 3)),
        *(Preprocessing((0.5,), (0.25,), 0, False), False, EPOCHS, BATCH, "exponential"),
        *(False, False, 0, 0.0, "rmsprop", False, True, True),
    )
    numbers = Numbers(0, 2.0, 1, 0.9, 0.01, 0.0, 0.1, 0.0, 0.0, dropout=0.2, weight_averaging=0.3)
    state, step = program.init(numbers, data), jax.jit(program.step)
    own, average = by_last_name(state.training.variables), by_last_name(state.training.variables)
    squares, velocity = (dict.fromkeys(["kernel", "scale", "bias"], start) for start in (1, 0))
    inputs, losses = [(images[:, 0, 0] / 255 - 0.5) * 4 for images, _ in data], np.zeros(EPOCHS)

    for index in range(program.total_steps):
        state, _ = step(state, index, numbers, data)
        if index >= 2 * EPOCHS:
            continue
        chosen, gradients = np.asarray(state.order)[index % 2 * BATCH :][:BATCH], []
        parts = -(-len(chosen) // PART)
        for part in (chosen[first::parts] for first in range(parts)):
            x = inputs[0][part]
            gradient, loss = part_gradient(own, x, data[0][1][part])
            gradients.append(gradient)
            losses[index // 2] += loss / COUNTS[0]
            own["running"] = 0.9 * own["running"] + 0.1 * np.stack([x.mean(0), x.var(0, ddof=1)])
        rate = 2 * (index / 2 if index < 2 else 0.97 ** (index * 3500 // (6 * 24)))
        for name in squares:
            gradient = sum(each[name] for each in gradients) / len(chosen)
            gradient += 0.01 * own[name] * (name == "kernel")
            squares[name] = 0.9 * squares[name] + 0.1 * gradient**2
            velocity[name] = 0.9 * velocity[name] + rate * gradient / np.sqrt(squares[name] + 1e-3)
            own[name] = own[name] - velocity[name]
        decay = min(0.3, (1 + index) / (10 + index))
        average = {name: decay * average[name] + (1 - decay) * own[name] for name in own}

    run = program.summarize(jax.device_get(state), program.total_steps, Status.FINISHED, 0)
    for name, saved in by_last_name(run.variables).items():
        np.testing.assert_allclose(saved, average[name], atol=1e-9)
    np.testing.assert_allclose([epoch.train_loss for epoch in run.history], losses, atol=1e-9)
    mean, variance = average["running"]
    hidden = (inputs[1] - mean) / np.sqrt(variance + 1e-5) * average["scale"] + average["bias"]
    shares = log_softmax(hidden @ average["kernel"], axis=1)
    assert run.loss == pytest.approx(-shares[np.arange(COUNTS[1]), data[1][1]].mean())

    plain = dataclasses.replace(program, averages=False)
    assert jax.eval_shape(plain.init, numbers, data).average is None


def test_the_rate_rises_with_each_step_and_then_falls_in_stairs():
    steps = np.arange(350 * 7)
    expected = np.where(steps < 35, steps / 35, 0.97 ** (steps * 10 // (7 * 24)))
    shares = np.asarray(rate_share("exponential", steps // 7, 350, 5, steps % 7 / 7))
    off_edges = steps * 10 % (7 * 24) > 0
    np.testing.assert_allclose(shares[off_edges], expected[off_edges], rtol=1e-4)


def test_l2_spares_only_normalisation():
    weights = {"bias": 0, "a": {"norm": {"scale": 0}, "enorm": {"bias": 0}}, "b_norm": {"bias": 0}}
    assert jax.tree.leaves(outside_norms(weights)) == [True, False, False, True]


class Dropping(Network):
    """With one-hot images, each row of the kernel moves only if its image was kept."""

    @nn.compact
    def __call__(self, images, mode, drops=None):
        kernel = self.param("kernel", nn.initializers.zeros, (images.shape[-1], 2))
        self.variable("batch_stats", "unused", jnp.zeros, 1)
        factors = drops.factors(drops.paths, len(images), 1) if drops else 1
        return Logits(factors * images[:, 0, 0] @ kernel)


def test_each_part_has_its_own_drops():
    network, sgd, key = Dropping(classes=2, micro_batch_size=16), optax.sgd(1), jax.random.key(0)
    batch = jnp.eye(48)[:, None, None], jnp.zeros(48, int)
    state = init_training(network, sgd, key, (1, 1, 48))
    state, *_ = train_step(network, sgd, state, batch, Drops(key, 0.5))
    kept = np.asarray(state.weights["kernel"][:, 0] != 0).reshape(3, 16)
    assert len(np.unique(kept, axis=0)) == 3
