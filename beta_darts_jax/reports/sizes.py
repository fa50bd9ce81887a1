"""The sizes of a genotype's networks, which stand in for accuracies where there is no benchmark."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from beta_darts_jax.genotypes.sizes import MOBILE_LIMIT, Scale
from beta_darts_jax.genotypes.spaces import Architecture
from beta_darts_jax.reports.sheets import Spread

SIZE_TITLE = "Size of the network that is trained from scratch"
COUNTED = "Parameters leave out an auxiliary head; MAdds count convolutions and dense layers."
_UNITS = {"parameters": "parameters (M)", "madds": "MAdds (M)"}


@dataclasses.dataclass(frozen=True)
class Network:
    """A genotype's size at one scale, which is unknown if it has an operation of the user's."""

    scale: Scale
    parameters: int | None
    madds: int | None
    over_mobile_limit: bool


def networks(cell: Architecture, scales: Mapping[str, Scale] | None = None) -> dict[str, Network]:
    """By default at the scales that papers report."""
    return {name: network_size(cell, scale) for name, scale in (scales or cell.scales).items()}


def networks_json(cell: Architecture) -> dict[str, Any]:
    return {name: dataclasses.asdict(network) for name, network in networks(cell).items()}


def size_columns(kind: type[Architecture]) -> dict[str, str]:
    """The title of each of `millions`."""
    return {
        f"{name}/{part}": f"{name}\n{unit}" for name in kind.scales for part, unit in _UNITS.items()
    }


def millions(cell: Architecture) -> dict[str, float | None]:
    return {
        f"{name}/{part}": (count := getattr(network, part)) and count / 1e6
        for name, network in networks(cell).items()
        for part in _UNITS
    }


def mean_sizes(kind: type[Architecture], cells: Sequence[Architecture]) -> list[Spread | None]:
    rows = list(map(millions, cells))
    return [Spread.of([row[column] for row in rows]) for column in size_columns(kind)]


def mobile_limits(kind: type[Architecture]) -> dict[str, float]:
    """For the columns that have one."""
    limited = (name for name, scale in kind.scales.items() if scale.is_mobile_setting)
    return {f"{name}/madds": MOBILE_LIMIT / 1e6 for name in limited}


def size_remarks(found: Mapping[str, Network]) -> list[str]:
    if any(network.madds is None for network in found.values()):
        return ["This genotype uses an operation of your own, so its size is not counted."]
    return [
        f"Its {name} network, at {(network.madds or 0) / 1e6:.1f}M MAdds, is over the mobile limit "
        f"of {MOBILE_LIMIT / 1e6:.0f}M."
        for name, network in found.items()
        if network.over_mobile_limit
    ]


def fixes_depth(kind: type[Architecture]) -> bool:
    """Whether a genotype lists all its layers, so that a scale's count for nothing."""
    return any(
        cell.size(scale) == cell.size(dataclasses.replace(scale, layers=scale.layers + 1))
        for cell in kind.published().values()
        for scale in kind.scales.values()
    )


def describe_scales(kind: type[Architecture]) -> str:
    def described(scale: Scale) -> str:
        if fixes_depth(kind):
            return f"{scale.image_size}×{scale.image_size} images"
        return f"{scale.channels} channels and {scale.layers} layers"

    each = (f"{described(scale)} for {name}" for name, scale in kind.scales.items())
    return f"With {', and '.join(each)}. {COUNTED}"


@functools.lru_cache(maxsize=4096)
def network_size(cell: Architecture, scale: Scale) -> Network:
    if (size := cell.size(scale)) is None:
        return Network(scale, None, None, False)
    is_over = scale.is_mobile_setting and size.madds > MOBILE_LIMIT
    return Network(scale, size.parameters, size.madds, is_over)
