"""How the training images are divided between w and α."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from beta_darts_jax.errors import UserError

if TYPE_CHECKING:
    from beta_darts_jax.data.search_sets import SearchSet


@dataclasses.dataclass(frozen=True)
class ProxySplit:
    """w draws `weight_images` from before `boundary`, and α `alpha_images` from the rest."""

    boundary: int
    weight_images: int
    alpha_images: int


def proxy_split(images: "SearchSet", fraction: float, weight_share: float) -> ProxySplit:
    """The sizes for the paper's proxy: w and α together use `fraction` of the whole set."""
    held = images.count
    boundary, used = round(held * weight_share), held * fraction / images.fraction
    weight_images = min(round(used * weight_share), boundary)
    alpha_images = min(round(used) - weight_images, held - boundary)
    if min(weight_images, alpha_images) < 2:
        raise UserError(
            f"data_fraction {fraction} and weight_share {weight_share} leave {weight_images} "
            f"image(s) for w and {alpha_images} for α; each needs at least 2, so use more data."
        )
    return ProxySplit(boundary, weight_images, alpha_images)


def balanced_order(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """A shuffle of the indices in which any stretch holds each class in its proportion."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    sizes = np.bincount(labels)
    places = [(np.arange(size) + rng.random()) / size for size in sizes if size]
    return order[np.argsort(np.concatenate(places), kind="stable")]
