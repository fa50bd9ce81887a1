"""A smooth supernet that compiles in a moment, and searches on it."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from beta_darts_jax.bilevel.method import Method, Numbers
from beta_darts_jax.bilevel.program import SearchProgram
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.sampling import Sampler
from beta_darts_jax.data.splits import ProxySplit
from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.records.results import Status
from beta_darts_jax.spaces.supernet import Supernet

EPOCHS = 10
STEPS_PER_EPOCH = 2
# w has batches of 8 and 5 images, and α's pool those of 8, 8 and 5.
SAMPLER = Sampler(ProxySplit(20, 13, 21), True, Preprocessing((0.5,), (0.25,), 0, False), 8)


class Toy(Supernet):
    """Three mixed edges in a row on one pixel, whose centred channels are the logits."""

    classes: int = 3

    @property
    def choices(self):
        cell = ChoiceGroup("cell", ("x", "y", "z"), tuple("abcd"))
        gain = ChoiceGroup("gain", ("gain",), ("used", "unused"), primary=False)
        return (cell, gain) if self.channel_groups > 1 else (cell,)

    @nn.compact
    def __call__(self, images, selection, mode):
        kernels = self.param("kernels", nn.initializers.normal(1.0), (3, 4, 3, 3), float)
        running = self.variable("batch_stats", "centre", jnp.zeros, 3)
        x = images[:, 0, 0]
        for row, kernel in zip(selection.weights["cell"], kernels, strict=True):
            mixed = jnp.einsum("k,kno->no", row, jnp.tanh(jnp.einsum("ni,kio->kno", x, kernel)))
            x = mixed + getattr(selection, "auxiliary_skip", 0) * x
        if "gain" in selection.weights:
            x = 2 * selection.weights["gain"][0, 0] * x
        centre = running.value
        if mode.training:
            centre = mode.shares @ x
            running.value = 0.9 * running.value + 0.1 * centre
        return 5 * (x - centre[None])

    def derive(self, alpha):
        return "".join("abcd"[best] for best in np.argmax(alpha["cell"], axis=1))


def method_and_numbers(method, seed=0, **settings):
    config = SearchConfig(method=method, **{"epochs": EPOCHS} | settings)
    config = config.resolved(1.0, math.log(10))
    supernet = Toy(channel_groups=config.channel_groups)
    return Method.of(config, supernet), Numbers.of(config, seed)


def program_and_numbers(method, diagnostics=(), **settings):
    method, numbers = method_and_numbers(method, diagnostics=diagnostics, **settings)
    return SearchProgram(method, SAMPLER, diagnostics), numbers


def images_and_labels():
    images = np.random.default_rng(0).integers(256, size=(44, 1, 1, 3), dtype=np.uint8)
    return images, images[:, 0, 0].argmax(1)


@jax.jit(static_argnums=0)
def start(program, numbers, data):
    return program.init(numbers, data)


@jax.jit(static_argnums=0)
def advance(program, state, index, numbers, data):
    return program.step(state, index, numbers, data)


@jax.jit
def batches_of(subsets, index):
    """Those of w and α in step `index` of seed 0, for the subsets before that step."""
    return SAMPLER.draw(subsets, 0, index, jax.device_put(images_and_labels()))[1:]


def run(program, numbers, state=None):
    """The states before and after every step, and what the run records."""
    data, status = images_and_labels(), 0
    states = [jax.device_get(state or start(program, numbers, data))]
    while not status:
        state, status = advance(program, states[-1], np.int32(len(states) - 1), numbers, data)
        states.append(jax.device_get(state))
    return states, program.summarize(states[-1], len(states) - 1, Status(int(status)), 0)
