import dataclasses
import json
import sys
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import onnx
import onnxruntime
import pytest

import beta_darts_jax
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.spaces import parse_genotype
from beta_darts_jax.layers.normalization import Mode
from beta_darts_jax.training.exporting import serialized, verified
from beta_darts_jax.training.model import Model, build_network

NAMES = "猫", "=1+1", 'a "b"'
CELL = "|nor_conv_3x3~0|+|none~0|avg_pool_3x3~1|+|skip_connect~0|nor_conv_1x1~1|own~2|"
DEAD_END = "|nor_conv_1x1~0|+|none~0|none~1|+|none~0|none~1|none~2|"
DARTS = (
    "Genotype(normal=[('dil_conv_5x5', 0), ('avg_pool_3x3', 1)], normal_concat=[2], "
    "reduce=[('skip_connect', 0), ('max_pool_3x3', 1), ('own', 0), ('sep_conv_3x3', 2)], "
    "reduce_concat=[2, 3])"
)
CHAIN = "mb3_3x3 own; mb6_5x5 mb3_3x3; mb3_7x7 skip; mb3_3x3; mb3_3x3; mb3_3x3"


def own(x, normalize):
    return normalize(nn.Conv(x.shape[-1], (5, 5))(nn.gelu(x))).reshape(len(x), *x.shape[1:])


def random_model(genotype, shape, gain=2, **settings):
    """Every weight and statistic is drawn, so that none can be left out unnoticed."""
    settings = {"channels": 4, "layers": 1, "stem": "cifar", "auxiliary_weight": 0} | settings
    genotype = parse_genotype(genotype, operations=["own"])
    network = build_network(genotype, 3, settings, operations=(own,), form="plain")
    rng, inputs = np.random.default_rng(0), (np.zeros((2, *shape), "f"), Mode(False, np.ones(2)))

    def draw(path, array):
        name, normal = path[-1].key, np.float32(rng.normal(size=array.shape))
        if name in ("running", "scale", "bias"):
            centre = {"running": np.arange(2)[:, None], "scale": 1, "bias": 0}[name]
            return np.float32(centre + 0.1 * normal)
        return np.float32(normal * np.sqrt(gain / np.prod(array.shape[:-1])))

    shapes = jax.eval_shape(network.init, jax.random.key(0), *inputs)
    preprocessing = Preprocessing(
        (0.4, 0.5, 0.6)[: shape[2]], (0.2, 0.3, 0.25)[: shape[2]], 0, False
    )
    return Model(network, jax.tree.map_with_path(draw, shapes), preprocessing, shape, NAMES)


def noise(model):
    return np.random.default_rng(1).integers(256, size=(5, *model.image_shape), dtype=np.uint8)


def run(content, format, images):
    """The outputs and the class names, read as a user would."""
    if format == "onnx":
        onnx.checker.check_model(content, full_check=True)
        session = onnxruntime.InferenceSession(content)
        names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
        return *session.run(["logits", "probabilities"], {"images": images}), names
    exported = jax.export.deserialize(bytearray(content))
    assert exported.platforms == ("cpu", "cuda", "tpu")
    out = exported.call(images)
    return out["logits"], out["probabilities"], json.loads(out["metadata"].tobytes())["class_names"]


@pytest.fixture(scope="module")
def model():
    return random_model(CELL, (12, 12, 1), stem_stride=2)


def assert_exports(model, format):
    images, content = noise(model), serialized(model, format)
    logits, probabilities, names = run(content, format, images)
    expected = model.portable().logits(images)
    np.testing.assert_allclose(logits, expected, atol=1e-4 * max(1, abs(expected).max() / 10))
    shares = np.exp(expected - expected.max(1, keepdims=True))
    np.testing.assert_allclose(probabilities, shares / shares.sum(1, keepdims=True), atol=1e-4)
    assert tuple(names) == NAMES
    return expected, content


@pytest.mark.parametrize("format", ["onnx", "stablehlo"])
def test_a_file_has_the_logits_and_class_names_but_no_local_path(model, format):
    logits, content = assert_exports(model, format)
    assert logits.std(0).min() > 0.01
    for path in (Path(beta_darts_jax.__file__).parent, Path(__file__), Path(sys.prefix) / "lib"):
        assert str(path).encode() not in content
    assert serialized(model, format) == content


SPACES = {
    "darts": (DARTS, (8, 8, 3), {"layers": 3, "auxiliary_weight": 0.4, "mixed_precision": True}),
    "squeeze-excite": (CHAIN, (33, 33, 1), {"squeeze_excite": True, "gain": 3}),
    "imagenet stem": (DARTS, (36, 36, 1), {"layers": 3, "stem": "imagenet"}),
    "strided darts": (DARTS, (20, 20, 3), {"layers": 2, "stem_stride": 4}),
    "mobilenet": (CHAIN, (64, 64, 3), {"mixed_precision": True}),
    "stacked cells": (CELL, (8, 8, 3), {"layers": 2}),
    "no path": (DEAD_END, (8, 8, 3), {}),
}
QUICK = ("darts", "onnx"), ("squeeze-excite", "onnx")


@pytest.mark.parametrize(
    ("name", "format"),
    [
        pytest.param(name, format, marks=[pytest.mark.slow] * ((name, format) not in QUICK))
        for name in SPACES
        for format in ("onnx", "stablehlo")
    ],
)
def test_every_space_exports(name, format):
    genotype, shape, settings = SPACES[name]
    logits, _ = assert_exports(random_model(genotype, shape, **settings), format)
    assert (logits.std(0).max() > 1e-3) == (name != "no path")


def test_onnx_transposes_only_the_input(model):
    colour = random_model(DARTS, (8, 8, 3), layers=3)
    for each, count in ((model, 0), (colour, 1)):
        nodes = onnx.load_from_string(serialized(each, "onnx")).graph.node
        assert sum(node.op_type == "Transpose" for node in nodes) == count


def test_the_check_refuses_other_weights_and_a_broken_file(model):
    content = serialized(model, "onnx")
    assert verified(content, model, "onnx").largest_difference < 1e-4
    other = dataclasses.replace(model, variables=jax.tree.map(lambda w: 1.01 * w, model.variables))
    with pytest.raises(UserError, match="differ from the model's"):
        verified(content, other, "onnx")
    with pytest.raises(UserError, match="does not run"):
        verified(content[:-1000], model, "onnx")
