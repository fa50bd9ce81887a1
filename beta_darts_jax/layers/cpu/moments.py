"""Batch statistics inside a kernel: first each image's, then the batch's from those."""

from beta_darts_jax.layers.cpu.handler import Part
from beta_darts_jax.layers.cpu.patterns import channel_runs, new_sums
from beta_darts_jax.layers.cpu.tracing import Tensor, grid, lanes, loop

MEAN, VARIANCE = 0, 1


def measure(part: Part, image: Tensor, sides: tuple[int, ...], moments: Tensor) -> None:
    """One image's moments. Distances from one pixel keep a large mean from swamping a variance."""
    height, width = sides
    for c in channel_runs(part, image):
        origin = image[height // 2, width // 2, c]
        sums, squares = new_sums(part, c, 2)
        for h, w in grid(height, width):
            distance = image[h, w, c] - origin
            sums.add(distance)
            squares.add(distance * distance)
        shift, square = (total.value * (1 / (height * width)) for total in (sums, squares))
        moments[MEAN, c] = origin + shift
        moments[VARIANCE, c] = square - shift * shift


def combine(part: Part, of_images: Tensor, shares: Tensor, moments: Tensor, channels: int) -> None:
    """The moments of the batch, in which each image counts by its share."""
    for c in lanes(channels, part.vector_width):
        mean, variance = new_sums(part, c, 2)
        for n in loop(part.batch):
            mean.add(of_images[n, MEAN, c] * shares[n])
        for n in loop(part.batch):
            distance = of_images[n, MEAN, c] - mean.value
            variance.add((of_images[n, VARIANCE, c] + distance * distance) * shares[n])
        moments[MEAN, c] = mean.value
        moments[VARIANCE, c] = variance.value
