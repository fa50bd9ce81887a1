"""ImageNet's two crops, as torchvision takes them."""

import math

import numpy as np

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

_SMALLEST_AREA, _WIDEST_ASPECT, _TRIES = 0.08, 4 / 3, 10


def random_box(rng: np.random.Generator, width: int, height: int) -> Box:
    """8% to 100% of the area, with an aspect from 3/4 to 4/3 that is uniform in its logarithm."""
    for _ in range(_TRIES):
        area = width * height * rng.uniform(_SMALLEST_AREA, 1)
        aspect = _WIDEST_ASPECT ** rng.uniform(-1, 1)
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            left, top = int(rng.integers(width - across + 1)), int(rng.integers(height - down + 1))
            return left, top, left + across, top + down
    across = min(width, round(height * _WIDEST_ASPECT))
    down = min(height, round(width * _WIDEST_ASPECT))
    left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down


def central_box(side: int, width: int, height: int) -> Box:
    """What a central crop of `side` shows once the shorter side is resized to side·256/224."""

    def span(length: int) -> tuple[float, float]:
        resized = round(side * 256 / 224) * length // min(width, height)
        start = round((resized - side) / 2)
        return start * length / resized, (start + side) * length / resized

    (left, right), (top, bottom) = span(width), span(height)
    return left, top, right, bottom
