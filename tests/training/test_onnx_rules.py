import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

from beta_darts_jax.errors import UserError
from beta_darts_jax.training.onnx_conversion import to_onnx

SHAPE = 6, 4, 3
IMAGES = np.random.default_rng(0).integers(256, size=(3, *SHAPE), dtype=np.uint8)
ACTIVATIONS = (
    *(nn.relu, nn.relu6, nn.leaky_relu, nn.elu, nn.celu, nn.selu, nn.gelu, nn.silu, nn.sigmoid),
    *(nn.softplus, nn.soft_sign, nn.tanh, nn.hard_tanh, nn.hard_swish, nn.hard_sigmoid),
    *(nn.log_sigmoid, nn.softmax, nn.log_softmax, jax.nn.mish, jax.nn.squareplus),
    lambda x: nn.gelu(x, approximate=False),
)


def layer(module):
    """With NumPy's random weights, which need no compilation."""

    def apply(x):
        rng, shapes = np.random.default_rng(1), jax.eval_shape(module.init, jax.random.key(0), x)
        return module.apply(jax.tree.map(lambda s: np.float32(rng.normal(size=s.shape)), shapes), x)

    return apply


def attention(x):
    tokens = x.reshape(1, -1, 3)
    return (nn.softmax(jnp.einsum("nic,njc->nij", tokens, tokens)) @ tokens).reshape(x.shape)


CASES = {
    "convolutions": [
        layer(nn.Conv(5, (3, 2), strides=(2, 1))),
        layer(nn.Conv(3, (3, 3), kernel_dilation=2, feature_group_count=3)),
        layer(nn.Conv(1, (1, 3), padding="CIRCULAR")),
        layer(nn.Conv(2, (3, 3), padding="REFLECT")),
        lambda x: layer(nn.Conv(2, (3, 3)))(x[:, :1, :1, :1]),
    ],
    "products": [
        layer(nn.Dense(1)),
        layer(nn.DenseGeneral((2, 2), axis=(2, 3))),
        lambda x: jnp.einsum("ih,nhwc->niwc", np.tri(5, 6), x),
        lambda x: jnp.einsum("nhwc,hco->nhwo", x, np.arange(36.0).reshape(6, 3, 2)),
        lambda x: x * nn.sigmoid(layer(nn.Dense(3))(x.mean((1, 2))))[:, None, None],
        attention,
    ],
    "pools": [
        lambda x: nn.max_pool(x - 5, (3, 2), (2, 1), "SAME"),
        lambda x: nn.max_pool(x, (1, 3), padding="SAME"),
        lambda x: nn.avg_pool(x, (2, 3), (1, 2), "SAME"),
        lambda x: nn.avg_pool(x[..., :1], (3, 3), padding="SAME", count_include_pad=False),
        lambda x: nn.max_pool(x[:, :2, :2], (3, 3), (2, 2), "SAME"),
        lambda x: x.max(1, keepdims=True) - x.min(3, keepdims=True),
    ],
    "normalisations": [layer(nn.LayerNorm()), layer(nn.GroupNorm(3)), layer(nn.RMSNorm())],
    "movements": [
        lambda x: x[:, ::-1, 1::2],
        lambda x: x[..., np.array([2, 0, 0])],
        lambda x: jnp.roll(x, 1, axis=2).transpose(0, 3, 2, 1).reshape(2, -1),
        lambda x: jnp.stack([*jnp.split(x, 3, axis=3)[::-1], jnp.ones((1, 6, 4, 1))], axis=1),
        lambda x: jnp.pad(x[:, :1], [(0, 0), (2, 1), (0, 1), (1, 0)], constant_values=2),
        lambda x: jnp.tile(x.mean(1), (2, 1, 2)).repeat(2, axis=1),
        lambda x: x.sum() + jnp.zeros_like(x),
    ],
    "arithmetic": [
        lambda x: 1 - x**3 / (2 + jnp.cos(x)) ** -2,
        lambda x: jnp.where((x > 0) & (x != 1), jnp.floor(x), jnp.sign(x)) * (x <= 0.5),
        lambda x: jax.lax.clamp(-0.5, jax.lax.stop_gradient(x), 1.0),
        jax.checkpoint(jnp.exp2),
        lambda x: jnp.zeros_like(x) + jnp.cumsum(jnp.arange(3.0))[None, None, None],
    ],
    "activations": ACTIVATIONS,
}


def converted(functions):
    def function(image):
        x = image[None] / 40 - 3
        return {f"out_{number:02}": each(x) for number, each in enumerate(functions)}

    return function, to_onnx(function, "images", SHAPE, "test")


@pytest.mark.parametrize("name", CASES)
def test_onnxruntime_computes_what_jax_does(name):
    function, model = converted(CASES[name])
    onnx.checker.check_model(model, full_check=True)
    found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"images": IMAGES})
    expected = jax.jit(jax.vmap(function))(IMAGES)
    for ours, (output, theirs) in zip(found, expected.items(), strict=True):
        assert ours.shape == theirs.shape, output
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5, err_msg=output)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: jnp.sort(x, axis=1), "`sort`, which"),
        (layer(nn.ConvTranspose(3, (3, 3), (2, 2))), "as a transposed convolution"),
    ],
)
def test_what_has_no_rule_is_named(function, message):
    with pytest.raises(UserError, match=f"{message}.*stablehlo"):
        converted([function])


def test_work_that_no_output_needs_is_left_out():
    _, model = converted([lambda x: (jnp.sort(x), jnp.exp(x), x)[2]])
    assert "Exp" not in {node.op_type for node in model.graph.node}
