"""Against float64 results of the authors' PyTorch program, at C = 4 and N = 2."""

import functools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

import beta_darts_jax as bd
from beta_darts_jax.choices import softmax_mixture
from beta_darts_jax.data.official import CIFAR10
from beta_darts_jax.layers.normalization import Mode

REFERENCE = dict(np.load(Path(__file__).parents[1] / "data" / "nasbench201_parity.npz"))
CASES = {"darts": (0, 0, 5), "beta": (5, 0, 5), "flooded": (5, 2.2, 5), "clipped": (5, 0, 0.25)}
OUTSIDE_CELLS = {
    "stem.0.weight": "stem/kernel",
    "stem.1.weight": "stem_norm/scale",
    "stem.1.bias": "stem_norm/bias",
    "lastact.0.weight": "head_norm/scale",
    "lastact.0.bias": "head_norm/bias",
    "classifier.weight": "classifier/kernel",
    "classifier.bias": "classifier/bias",
}
close = functools.partial(np.testing.assert_allclose, rtol=0, atol=1e-9)


def locate(name):
    """The path of a reference tensor in our weights, and its index there."""
    if name in OUTSIDE_CELLS:
        return OUTSIDE_CELLS[name], ...
    stage, layer = divmod(int(name.split(".")[1]), 3)
    if edge := re.search(r"(\d)<-(\d)\.(\d)", name):
        operation = {"2": "nor_conv_1x1", "3": "nor_conv_3x3"}[edge[3]]
        return f"stage_{stage + 1}/edge_{edge[1]}_from_{edge[2]}/{operation}/conv/kernel", layer
    part = name.split(".", 2)[2].replace("conv_a.op.", "first/").replace("conv_b.op.", "second/")
    for theirs, ours in {
        "downsample.1.weight": "shortcut/kernel",
        "1.weight": "conv/kernel",
        "2.weight": "norm/scale",
        "2.bias": "norm/bias",
    }.items():
        part = part.replace(theirs, ours)
    return f"reduction_{stage + 1}/{part}", ...


def norms(tree):
    flat = flatten_dict(jax.device_get(tree), sep="/")
    return [np.linalg.norm(flat[path][index]) for path, index in map(locate, REFERENCE["names"])]


def batch(kind, step, padding=0):
    images = bd.normalize(REFERENCE[f"{kind}_images"][step], CIFAR10.preprocessing)
    labels = REFERENCE[f"{kind}_labels"][step]
    return jnp.concatenate([images, 9 * images[:padding]]), np.append(
        labels, -np.ones(padding, int)
    )


def reference_state(supernet):
    init, _ = bd.bilevel_search(supernet, bd.weight_optimizer(), bd.alpha_optimizer())
    state = init(jax.random.key(0), batch("train", 0)[0])
    flat = {k: np.full_like(v, np.nan) for k, v in flatten_dict(state.weights, sep="/").items()}
    values = REFERENCE["weights"]
    for path, index in map(locate, REFERENCE["names"]):
        target = flat[path][index]
        target[...], values = values[: target.size].reshape(target.shape), values[target.size :]
    assert values.size == 0
    alpha = {"cell": jnp.asarray(REFERENCE["alpha/cell"])}
    return state._replace(weights=unflatten_dict(flat, sep="/"), alpha=alpha)


@functools.partial(jax.jit, static_argnums=(0, 1))
def logits(supernet, training, state, images):
    variables = {"params": state.weights, "batch_stats": state.batch_stats}
    mixture, mode = softmax_mixture(state.alpha), Mode(training, jnp.ones(len(images)))
    return supernet.apply(variables, images, mixture, mode, mutable="batch_stats")[0]


@functools.partial(jax.jit, static_argnums=0)
def step(supernet, state, train, valid, strength, level, clip):
    weights = bd.weight_optimizer(0.025, flood_level=level, clip_norm=clip)
    search = bd.bilevel_search(supernet, weights, bd.alpha_optimizer())
    return search.step(state, train, valid, strength)


def check_three_steps(form, case, padding, close):
    supernet = bd.NasBench201(channels=4, layers=2, form=form)
    state = first = reference_state(supernet)
    for index in range(3):
        batches = batch("train", index, padding), batch("valid", index)
        state, info = step(supernet, state, *batches, *map(float, CASES[case]))
        close(state.alpha["cell"], REFERENCE[f"{case}/alpha"][index])
        close(info.train_loss, REFERENCE[f"{case}/train_loss"][index])
        close(info.gradient_norm, REFERENCE[f"{case}/clip_norm"][index])
    close(norms(optax.tree.sub(state.weights, first.weights)), REFERENCE[f"{case}/moved"])
    close(logits(supernet, False, state, batch("valid", 0)[0]), REFERENCE[f"{case}/eval_logits"])


def test_first_batch(form, float64):
    supernet = bd.NasBench201(channels=4, layers=2, form=form)
    state, (images, labels) = reference_state(supernet), batch("train", 0)

    def loss(weights, alpha):
        scores = logits(supernet, True, state._replace(weights=weights, alpha=alpha), images)
        return optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean(), scores

    gradient = jax.jit(jax.value_and_grad(loss, (0, 1), has_aux=True))
    (value, scores), (weight_gradient, alpha_gradient) = gradient(state.weights, state.alpha)
    close(scores, REFERENCE["logits"])
    close(value, REFERENCE["loss"])
    close(alpha_gradient["cell"], REFERENCE["alpha_grad/cell"])
    close(norms(weight_gradient), REFERENCE["grad_norms"])
    assert supernet.derive(state.alpha) == REFERENCE["cell"]


@pytest.mark.parametrize("case", CASES)
def test_three_steps(form, case, float64):
    check_three_steps(form, case, 0, close)


@pytest.mark.parametrize(
    "form", [pytest.param("plain", marks=pytest.mark.slow), "tuned"], indirect=True
)
def test_a_padded_batch_gives_what_the_short_batch_gave(form, float64):
    check_three_steps(form, "flooded", 3, close)


@pytest.mark.parametrize(
    "form", [pytest.param("plain", marks=pytest.mark.slow), "tuned"], indirect=True
)
def test_three_steps_in_float32(form):
    check_three_steps(form, "flooded", 0, functools.partial(close, atol=1e-3))
