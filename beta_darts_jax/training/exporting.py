"""A model as the bytes of a file that stands alone, and the check that they compute its logits."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from beta_darts_jax import __version__
from beta_darts_jax.config.functions import first_line
from beta_darts_jax.config.outputs import ModelFormat
from beta_darts_jax.data.batches import normalize
from beta_darts_jax.data.inputs import describe_decoding
from beta_darts_jax.errors import UserError
from beta_darts_jax.training.model import Model
from beta_darts_jax.training.step import infer

TOLERANCE = 1e-4
"""Of each logit, times its image's largest if that is above 1."""
_BATCH_SIZES = 1, 7
_SOURCE, _TITLE = "images", "classifier"
Runner = Callable[[np.ndarray], Any]


class Agreement(NamedTuple):
    """Between a file's logits and its model's."""

    images: int
    largest_difference: float
    largest_logit: float


def serialized(model: Model, format: ModelFormat) -> bytes:
    """The same model always gives the same bytes."""
    model = model.portable()

    def classify(image: jax.Array) -> dict[str, jax.Array]:
        pixels = normalize(image[None], model.preprocessing)
        logits = infer(model.network, model.variables, pixels)[0]
        return {"logits": logits, "probabilities": jax.nn.softmax(logits)}

    with jax.enable_x64(False), jax.default_matmul_precision(model.precision):
        return _FORMATS[format].write(classify, model.image_shape, _metadata(model))


def verified(content: bytes, model: Model, format: ModelFormat) -> Agreement:
    """Runs the file as its users will, and raises unless it gives the model's logits."""
    images = _trial_images(model, sum(_BATCH_SIZES))
    expected = model.portable().logits(images)
    remedy = "; try --format stablehlo" * (format != "stablehlo")
    try:
        run = _FORMATS[format].load(content)
        found = np.concatenate(list(map(run, np.split(images, np.cumsum(_BATCH_SIZES)[:-1]))))
    except Exception as error:  # The runtimes' errors share no other class.
        raise UserError(
            f"The {format} file does not run ({first_line(error)}), so it was not written{remedy}."
        ) from error
    differences, sizes = abs(found - expected), abs(expected).max(1, keepdims=True)
    if not (differences <= TOLERANCE * np.maximum(sizes, 1)).all():
        raise UserError(
            f"The {format} file's logits differ from the model's by {differences.max():.2g}, so it "
            "was not written. Your own operations must treat each image of a batch alone."
        )
    return Agreement(len(images), float(differences.max()), float(sizes.max()))


def _metadata(model: Model) -> dict[str, Any]:
    shape, preprocessing = model.image_shape, model.preprocessing
    return {
        "class_names": model.class_names,
        "image_shape": shape,
        "input": f"uint8 pixels from 0 to 255, [batch, {', '.join(map(str, shape))}] as "
        "[batch, height, width, channels]. The model normalises them.",
        "decoding": describe_decoding(shape, preprocessing, model.central_crop),
        "genotype": str(model.network.genotype),
        "producer": f"beta-darts-jax {__version__}",
    }


def _trial_images(model: Model, count: int) -> np.ndarray:
    """Blotches under fine noise, with about the training set's mean and spread."""
    rng, (height, width, channels) = np.random.default_rng(0), model.image_shape
    rows, columns = (4 * np.arange(side) // side for side in (height, width))
    blotches = rng.normal(size=(count, 4, 4, channels))[:, rows][:, :, columns]
    levels = blotches + rng.normal(scale=0.3, size=blotches.shape)
    pixels = model.preprocessing.mean + model.preprocessing.std * levels
    return (255 * pixels.clip(0, 1)).round().astype(np.uint8)


def _write_onnx(classify: Any, shape: tuple[int, ...], metadata: dict[str, Any]) -> bytes:
    import onnx

    from beta_darts_jax.training.onnx_conversion import to_onnx

    model = to_onnx(classify, _SOURCE, shape, _TITLE)
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in metadata.items()}
    onnx.helper.set_model_props(model, texts)
    return model.SerializeToString()


def _load_onnx(content: bytes) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return lambda images: session.run(["logits"], {_SOURCE: images})[0]


def _write_stablehlo(classify: Any, shape: tuple[int, ...], metadata: dict[str, Any]) -> bytes:
    """The format has no field for metadata, so that is one more output: JSON, as bytes."""
    text = np.frombuffer(json.dumps(metadata).encode(), np.uint8)

    def classifier(images: jax.Array) -> dict[str, jax.Array]:
        return jax.vmap(classify)(images) | {"metadata": jnp.asarray(text)}

    images = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *shape), np.uint8)
    with _without_source_paths():
        exported = jax.export.export(jax.jit(classifier), platforms=("cpu", "cuda", "tpu"))(images)
    return bytes(exported.serialize())


def _load_stablehlo(content: bytes) -> Runner:
    exported = jax.export.deserialize(bytearray(content))
    return lambda images: exported.call(images)["logits"]


@contextlib.contextmanager
def _without_source_paths() -> Iterator[None]:
    """JAX would note the file and line that each operation came from."""
    option = "jax_traceback_in_locations_limit"
    before = jax.config.values[option]
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, before)


class _Format(NamedTuple):
    write: Callable[[Any, tuple[int, ...], dict[str, Any]], bytes]
    load: Callable[[bytes], Runner]


_FORMATS = {
    "onnx": _Format(_write_onnx, _load_onnx),
    "stablehlo": _Format(_write_stablehlo, _load_stablehlo),
}
