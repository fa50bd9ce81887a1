"""The toy supernet and every method's step in slow NumPy, sharing no code with the library.

Derivatives come from complex steps, which are exact to rounding. JAX only supplies random draws.
"""

import dataclasses

import jax
import numpy as np


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A method as its paper states it. Pairs are the two ends of a linear schedule."""

    epochs: int = 10
    regularizer: str = "beta-decay"
    strength: tuple = (0, 0)
    flood_level: float = 0.0
    weight_lr: tuple = (0.025, 0.001)
    weight_decay: float = 3e-4
    clip_norm: float = 5.0
    clip_mixture: bool = True
    alpha_lr: float = 3e-4
    alpha_l2: float = 1e-3
    alpha_weight_decay: float = 0.0
    second_order: bool = False
    sampling: str = ""
    smoothing: str = ""
    skip: tuple = (0, 0)
    fixed_rows: tuple = ()
    """Pairs of a row and the one option that it runs."""


@dataclasses.dataclass
class State:
    kernels: np.ndarray
    alpha: dict
    centre: np.ndarray
    velocity: np.ndarray = 0.0
    adam: dict = dataclasses.field(default_factory=dict)
    """The two moments for each group."""
    alpha_steps: int = 0

    @classmethod
    def of(cls, search):
        """With the library's variables and new optimisers."""
        search = jax.device_get(search)
        return cls(search.weights["kernels"], dict(search.alpha), search.batch_stats["centre"])


def softmax(rows):
    return np.exp(rows) / np.exp(rows).sum(-1, keepdims=True)


def softmaxes(alpha):
    return {name: softmax(rows) for name, rows in alpha.items()}


def gradient(function, point):
    if isinstance(point, dict):
        return {k: gradient(lambda x, k=k: function(point | {k: x}), v) for k, v in point.items()}
    nudges = 1e-30j * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([function(point + nudge).imag for nudge in nudges], point.shape) * 1e30


def features(kernels, beta, batch, skip):
    images, labels = batch
    x = images[labels >= 0, 0, 0]
    for row, kernel in zip(beta["cell"], kernels, strict=True):
        x = (row[:, None, None] * np.tanh(x @ kernel)).sum(0) + skip * x
    return 2 * beta["gain"][0, 0] * x if "gain" in beta else x


def probabilities(kernels, beta, batch, skip, centre=None):
    x = features(kernels, beta, batch, skip)
    return softmax(5 * (x - (x.mean(0) if centre is None else centre)))


def loss(kernels, beta, batch, skip=0.0, centre=None):
    labels = batch[1][batch[1] >= 0]
    found = probabilities(kernels, beta, batch, skip, centre)
    return -np.log(found[np.arange(len(labels)), labels]).mean()


def accuracy(kernels, beta, batch, skip=0.0, centre=None):
    guesses = probabilities(kernels, beta, batch, skip, centre).argmax(1)
    return np.mean(guesses == batch[1][batch[1] >= 0])


def mean_over_pool(measure, pool, images, labels):
    """In batches of 8, without augmentation."""
    batches = [pool[first : first + 8] for first in range(0, len(pool), 8)]
    values = [measure(((images[each] / 255 - 0.5) / 0.25, labels[each])) for each in batches]
    return np.average(values, weights=list(map(len, batches)))


def hessian(function, point, h=1e-4):
    """By central differences of `function`'s values."""
    nudges = h * np.eye(point.size).reshape(-1, *point.shape)

    def entry(a, b):
        return sum(s * t * function(point + s * a + t * b) for s in (1, -1) for t in (1, -1))

    return np.array([[entry(a, b) for a in nudges] for b in nudges]) / (4 * h**2)


def regularizer_gradient(name, rows):
    return {
        "beta-decay": softmax(rows) / len(rows),
        "beta-global": np.exp(rows) / np.exp(rows).sum(),
        "beta-zero": 1 / (1 + np.exp(-rows)) / rows.size,
    }[name]


def project(rows):
    projected = np.clip(rows, 0, 1)
    for row, original in zip(projected, rows, strict=True):
        if row.sum() == 0:
            row[original.argmax()] = 1
        row /= row.sum()
    return projected


def draw(distribution, key, shape, **options):
    return np.asarray(distribution(jax.random.split(key, 1)[0], shape, **options))


def random_point(key, beta, epsilon):
    return project(beta + epsilon * draw(jax.random.uniform, key, beta.shape, minval=-1))


def attacked_point(key, beta, epsilon, loss_at):
    point = random_point(key, beta, epsilon)
    for _ in range(7):
        point = point + 2 * epsilon / 7 * np.sign(gradient(loss_at, point))
        point = project(np.clip(point, beta - epsilon, beta + epsilon))
    return beta if loss_at(point) < loss_at(beta) else point


class Epoch:
    """The steps of one epoch. They change a `State` in place."""

    def __init__(self, recipe, epoch):
        def linear(start, end):
            return start + (end - start) * epoch / recipe.epochs

        high, low = recipe.weight_lr
        self.recipe = recipe
        self.lr = low + (high - low) * (1 + np.cos(np.pi * (epoch + 1) / recipe.epochs)) / 2
        self.strength, self.skip = linear(*recipe.strength), linear(*recipe.skip)
        self.epsilon, self.temperature = linear(0.03, 0.3), linear(10, 1)
        if recipe.sampling == "gdas":
            self.temperature = 10 - 9.9 * epoch / (recipe.epochs - 1)

    def step(self, state, train, valid, key):
        """Returns what the step reports."""
        alpha_key, weight_key, smoothing_key = jax.random.split(key, 3)
        levels = [
            lambda: self.train_alpha(state, train, valid, alpha_key),
            lambda: self.train_weights(state, train, weight_key, smoothing_key),
        ]
        first, second = levels[::-1] if self.recipe.sampling == "gdas" else levels
        return first() | second()

    def relaxation(self, key=None):
        sampling = self.recipe.sampling
        noise = draw(jax.random.gumbel, key, (3, 4)) if sampling else None

        def relax(alpha):
            beta = softmaxes(alpha)
            if sampling == "snas":
                beta["cell"] = softmax((alpha["cell"] + noise) / self.temperature)
            if sampling == "gdas":
                soft = softmax((np.log(beta["cell"]) + noise) / self.temperature)
                # The imaginary part carries the derivative.
                beta["cell"] = np.eye(4)[soft.real.argmax(1)] + (soft - soft.real)
            for row, option in self.recipe.fixed_rows:
                beta["cell"][row] = np.eye(4)[option]
            return beta

        return relax

    def train_alpha(self, state, train, valid, key):
        recipe, relax, w = self.recipe, self.relaxation(key), state.kernels
        beta = relax(state.alpha)

        def by_alpha(w, batch):
            return gradient(lambda alpha: loss(w, relax(alpha), batch, self.skip), state.alpha)

        def by_weights(w, batch):
            return gradient(lambda w: loss(w, beta, batch, self.skip), w)

        if recipe.second_order:
            sign = np.sign(loss(w, beta, train, self.skip) - recipe.flood_level)
            descent = sign * by_weights(w, train) + recipe.weight_decay * w
            ahead = w - self.lr * (0.9 * state.velocity + descent)
            v = by_weights(ahead, valid)
            r = 0.01 / np.linalg.norm(v)
            above, below = by_alpha(w + r * v, train), by_alpha(w - r * v, train)
            found = {
                name: direct - self.lr * sign * (above[name] - below[name]) / (2 * r)
                for name, direct in by_alpha(ahead, valid).items()
            }
            w = ahead
        else:
            found = by_alpha(w, valid)
        penalty = regularizer_gradient(recipe.regularizer, state.alpha["cell"])
        found["cell"] += self.strength * penalty

        state.alpha_steps += 1
        for name, rows in state.alpha.items():
            g = found[name] + recipe.alpha_l2 * rows
            mean, square = state.adam.get(name, (0, 0))
            mean, square = state.adam[name] = (mean + g) / 2, 0.999 * square + 0.001 * g**2
            size = np.sqrt(square / (1 - 0.999**state.alpha_steps)) + 1e-8
            move = mean / (1 - 0.5**state.alpha_steps) / size + recipe.alpha_weight_decay * rows
            state.alpha[name] = rows - recipe.alpha_lr * move
        return self._observe("valid", state, w, beta, valid)

    def train_weights(self, state, train, key, smoothing_key):
        recipe, w, beta = self.recipe, state.kernels, self.relaxation(key)(state.alpha)

        def attacked_loss(rows):
            return loss(w, beta | {"cell": rows}, train, self.skip, state.centre)

        if recipe.smoothing == "random":
            beta["cell"] = random_point(smoothing_key, beta["cell"], self.epsilon)
        if recipe.smoothing == "adversarial":
            beta["cell"] = attacked_point(smoothing_key, beta["cell"], self.epsilon, attacked_loss)

        report = self._observe("train", state, w, beta, train)
        g = gradient(lambda w: loss(w, beta, train, self.skip), w)
        g *= np.sign(report["train_loss"] - recipe.flood_level)
        by_beta = gradient(lambda beta: loss(w, beta, train, self.skip), beta).values()
        counted = [g] if recipe.sampling == "gdas" else [g, *by_beta]
        norm = np.sqrt(sum(np.sum(each**2) for each in counted))
        length = norm if recipe.clip_mixture else np.linalg.norm(g)
        g *= min(1, recipe.clip_norm / (length + 1e-6))
        state.velocity = 0.9 * state.velocity + g + recipe.weight_decay * w
        state.kernels = w - self.lr * state.velocity
        return report | {"gradient_norm": norm}

    def _observe(self, level, state, w, beta, batch):
        state.centre = 0.9 * state.centre + 0.1 * features(w, beta, batch, self.skip).mean(0)
        return {
            f"{level}_loss": loss(w, beta, batch, self.skip),
            f"{level}_accuracy": accuracy(w, beta, batch, self.skip),
        }
