"""A trained network, loaded from its run's folder."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from beta_darts_jax.config.shared import Precision
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.data.batches import normalize
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.inputs import AnyPath, check_inputs, list_inputs, read_inputs
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.spaces import Architecture
from beta_darts_jax.layers.backend import default_precision
from beta_darts_jax.spaces.network import Network
from beta_darts_jax.training.step import infer

_BATCH = 64
_HELD_BYTES = 2**28
"""The most pixels that `predict` holds at once."""
_OPTIONAL = "mixed_precision", "squeeze_excite", "micro_batch_size", "stem_stride"


def build_network(
    genotype: Architecture, classes: int, settings: Mapping[str, Any], **execution: Any
) -> Network:
    """From a resolved config's `settings()`."""
    return SPACES[genotype.space].load("network")(
        classes=classes,
        genotype=genotype,
        auxiliary_head=settings["auxiliary_weight"] > 0,
        **{name: settings[name] for name in _OPTIONAL if name in settings},
        **{name: settings[name] for name in ("channels", "layers", "stem")},
        **execution,
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """The weights and running statistics that were scored, and how to prepare their input."""

    network: Network
    variables: dict[str, Any] = dataclasses.field(repr=False)
    """Flax's `params` and `batch_stats`."""
    preprocessing: Preprocessing
    image_shape: tuple[int, ...]
    class_names: tuple[str, ...]
    """In the order of the logits. A set without names has its classes' numbers."""
    central_crop: bool = False
    """Whether files were cropped to their middle for scoring, or else stretched."""
    precision: Precision = dataclasses.field(default_factory=default_precision)

    @classmethod
    def of(
        cls,
        network: Network,
        flat: Mapping[str, np.ndarray],
        data: dict[str, Any],
        central_crop: bool = False,
    ) -> Model:
        """From a run's saved variables, and the `data` of its identity."""
        recorded = data["preprocessing"].items()
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in recorded}
        names = tuple(map(str, data["class_names"] or range(network.classes)))
        variables = jax.device_put(unflatten_dict(dict(flat), sep="/"))
        shape = tuple(data["image_shape"])
        return cls(network, variables, Preprocessing(**fields), shape, names, central_crop)

    def portable(self) -> Model:
        """The same weights in float32 throughout, with layers that any backend runs."""
        network = self.network.clone(form="plain", mixed_precision=False, remat=False)
        return dataclasses.replace(self, network=network, precision="float32")

    def logits(self, images: np.ndarray) -> np.ndarray:
        """[count, classes] for any number of uint8 `images`, each of `image_shape`."""
        images = np.asarray(images)
        if images.dtype != np.uint8 or images.shape[1:] != self.image_shape:
            raise UserError(
                f"Images are {images.dtype} of shape {images.shape}; this model takes uint8 of "
                f"shape (count, {', '.join(map(str, self.image_shape))})."
            )
        found = [np.empty((0, self.network.classes), np.float32)]
        size = min(_BATCH, 1 << (len(images) - 1).bit_length())  # Few sizes, so few compilations.
        with jax.enable_x64(False), jax.default_matmul_precision(self.precision):
            for first in range(0, len(images), size):
                batch = np.resize(images[first : first + size], (size, *self.image_shape))
                found.append(_logits(self.network, self.preprocessing, self.variables, batch))
        return np.concatenate(found)[: len(images)]

    def predict(self, paths: Iterable[AnyPath] | AnyPath) -> tuple[list[str], np.ndarray]:
        """The image files among `paths` and in their folders, and [files, classes] probabilities.

        Files are decoded as the training's scored images were.
        """
        files, size = list_inputs(paths), max(1, _HELD_BYTES // math.prod(self.image_shape))
        groups = [files[first : first + size] for first in range(0, len(files), size)]

        decoding = self.image_shape, self.preprocessing, self.central_crop
        if len(groups) > 1:  # So that damaged files are named before any work is done.
            check_inputs(files, *decoding)
        found = [self.logits(read_inputs(group, *decoding)[1]) for group in groups]
        logits = np.concatenate(found, dtype=float)
        return files, np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _logits(network: Network, preprocessing: Preprocessing, variables: Any, images: Any) -> Any:
    pixels = normalize(images, preprocessing)
    return infer(network, variables, pixels)
