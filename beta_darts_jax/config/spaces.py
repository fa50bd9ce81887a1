"""What each space's papers and programs fix, as far as settings need to know."""

import dataclasses
import math
from collections.abc import Callable


@dataclasses.dataclass(frozen=True, kw_only=True)
class Space:
    operations: tuple[str, ...]
    """In the order of α's columns."""
    parameter_free: tuple[str, ...]
    has_benchmark: bool
    layers: int
    fewest_layers: int
    epochs: int
    lambda_max: Callable[[int | None, str], float]
    """For a number of classes, if known, and a relaxation."""
    clip_mixture: bool
    schedule_lead: int
    """1 where the authors' scheduler moves on before each epoch."""
    recipe: str
    """For training on small images."""
    has_extras: bool
    """Whether its networks have an auxiliary head, drop path and the ImageNet stem."""


_DARTS_FREE = ("none", "max_pool_3x3", "avg_pool_3x3", "skip_connect")
SPACES = {
    "nasbench201": Space(
        operations=("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3"),
        parameter_free=("none", "skip_connect", "avg_pool_3x3"),
        has_benchmark=True,
        layers=5,
        fewest_layers=1,
        epochs=100,
        lambda_max=lambda _, relaxation: 5.0 if relaxation == "gumbel" else 50.0,
        clip_mixture=True,
        schedule_lead=1,
        recipe="nasbench201",
        has_extras=False,
    ),
    "darts": Space(
        operations=(*_DARTS_FREE, "sep_conv_3x3", "sep_conv_5x5", "dil_conv_3x3", "dil_conv_5x5"),
        parameter_free=_DARTS_FREE,
        has_benchmark=False,
        layers=8,
        fewest_layers=3,
        epochs=50,
        lambda_max=lambda classes, _: math.nan if not classes else 0.5 if classes <= 10 else 5.0,
        clip_mixture=False,
        schedule_lead=0,
        recipe="cifar",
        has_extras=True,
    ),
}
