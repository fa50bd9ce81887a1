"""Batches of a catalogue's images, decoded ahead of time on grain's threads."""

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Generator
from types import ModuleType

import numpy as np

from beta_darts_jax.data.catalogues import Catalogue
from beta_darts_jax.data.crops import central_box, random_box
from beta_darts_jax.data.decoding import decode
from beta_darts_jax.errors import UserError

Batch = tuple[np.ndarray, np.ndarray]

_PIECE = 8
"""Images in one task. Grain scans its whole buffer for each task, so single images cost more."""
_BATCHES_AHEAD = 2
_SHUFFLES, _CROPS = range(2)


def require_grain() -> ModuleType:
    try:
        import grain
    except ImportError as error:
        raise UserError(
            "Streaming images needs grain; run `pip install grain`, or install the [stream] extra."
        ) from error
    return grain


def stream_batches(
    train: Catalogue,
    test: Catalogue,
    *,
    seed: int,
    batch_size: int,
    epochs: int,
    side: int,
    resized_crop: bool,
    first_step: int = 0,
) -> Generator[Batch, None, None]:
    """Yields `epochs` shuffles of `train`, then `test` in order, from batch `first_step` on.

    A batch is uint8 images [batch_size, side, side, channels] and int32 labels, and depends only
    on the seed and its number. Black images with the label −1 fill a short one.
    """
    grain = require_grain()
    epoch_steps = math.ceil(len(train) / batch_size)
    train_steps = epochs * epoch_steps
    steps = train_steps + math.ceil(len(test) / batch_size)
    pieces = math.ceil(batch_size / _PIECE)
    shape = side, side, train.channels

    def random(*purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=purpose))

    @functools.lru_cache(1 + _BATCHES_AHEAD)
    def shuffled(epoch: int) -> np.ndarray:
        return random(_SHUFFLES, epoch).permutation(len(train))

    def read_piece(number: int) -> Batch:
        step, piece = divmod(number, pieces)
        if step < train_steps:
            epoch, batch = divmod(step, epoch_steps)
            catalogue, order = train, shuffled(epoch)
            crop = functools.partial(random_box, random(_CROPS, step, piece))
        else:
            catalogue, order, batch = test, in_order, step - train_steps
            crop = functools.partial(central_box, side)
        size = min(_PIECE, batch_size - piece * _PIECE)
        start = batch * batch_size + piece * _PIECE
        images, labels = np.zeros((size, *shape), np.uint8), np.full(size, -1, np.int32)
        for slot, index in enumerate(order[start : start + size].tolist()):
            example = catalogue.example(index)
            images[slot] = decode(example, shape, crop if resized_crop else None)
            labels[slot] = example.label
        return images, labels

    in_order = np.arange(len(test))
    options = grain.ReadOptions(os.cpu_count() or 1, _BATCHES_AHEAD * pieces)
    tasks = grain.MapDataset.range(first_step * pieces, steps * pieces).map(read_piece)
    with contextlib.closing(iter(tasks.to_iter_dataset(options))) as decoded:
        for _ in range(first_step, steps):
            images, labels = zip(*itertools.islice(decoded, pieces), strict=True)
            yield np.concatenate(images), np.concatenate(labels)
