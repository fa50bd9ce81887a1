"""Rebuilds `cifar10-sample`: the first 50 images of each class in each half of CIFAR-10's
training set, and in its test set."""

from pathlib import Path

import numpy as np
import tyro
from PIL import Image

from beta_darts_jax.data import sources

PER_CLASS = 50


def main(data_dir: Path | None = None) -> None:
    for split, parts in (("train", 2), ("test", 1)):
        cifar = sources.load_images("cifar10", data_dir, split=split)
        chosen = [
            np.stack([part[cifar.labels[part] == label][:PER_CLASS] for label in range(10)], 1)
            for part in np.split(np.arange(len(cifar.labels)), parts)
        ]
        strip = cifar.images[np.ravel(chosen)].reshape(-1, 32, 3)
        path = Path(sources.__file__).with_name(f"cifar10-sample-{split}.png")
        Image.fromarray(strip).save(path, optimize=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
