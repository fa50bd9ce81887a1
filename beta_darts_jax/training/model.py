"""A trained network, loaded from its run's folder."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from beta_darts_jax.data.batches import normalize
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.spaces import Architecture
from beta_darts_jax.layers.backend import default_precision
from beta_darts_jax.spaces import NETWORKS, Network
from beta_darts_jax.training.step import infer

_BATCH = 64
_OPTIONAL = "mixed_precision", "squeeze_excite", "micro_batch_size", "stem_stride"


def build_network(
    genotype: Architecture, classes: int, settings: Mapping[str, Any], **execution: Any
) -> Network:
    """From a resolved config's `settings()`."""
    return NETWORKS[genotype.space](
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
    class_names: tuple[str, ...] | None

    @classmethod
    def of(cls, network: Network, flat: Mapping[str, np.ndarray], data: dict[str, Any]) -> "Model":
        """From a run's saved variables, and the `data` of its identity."""
        mean, std, *rest = data["preprocessing"].values()
        names = data["class_names"] and tuple(data["class_names"])
        variables = jax.device_put(unflatten_dict(dict(flat), sep="/"))
        preprocessing = Preprocessing(tuple(mean), tuple(std), *rest)
        return cls(network, variables, preprocessing, tuple(data["image_shape"]), names)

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
        with jax.enable_x64(False), jax.default_matmul_precision(default_precision()):
            for first in range(0, len(images), size):
                batch = np.resize(images[first : first + size], (size, *self.image_shape))
                found.append(_logits(self.network, self.preprocessing, self.variables, batch))
        return np.concatenate(found)[: len(images)]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _logits(network: Network, preprocessing: Preprocessing, variables: Any, images: Any) -> Any:
    pixels = normalize(images, preprocessing)
    return infer(network, variables, pixels)
