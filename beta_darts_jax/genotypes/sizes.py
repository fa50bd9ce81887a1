"""How large a network is: its scale, and the parameters and multiply-adds of its layers."""

import dataclasses
from typing import Literal

from beta_darts_jax.config.checks import FLAG, OneOf, Range
from beta_darts_jax.config.shared import STEM_STRIDES

MOBILE_LIMIT = 600_000_000
"""The most MAdds that ImageNet's mobile setting allows."""
_LARGEST = {"channels": 10**5, "layers": 10**4, "classes": 10**7, "image_size": 10**5}


@dataclasses.dataclass(frozen=True)
class Scale:
    """What a network needs besides its genotype."""

    channels: int
    layers: int
    """All cells in the DARTS space; the cells of each stage in NAS-Bench-201. A MobileNet's
    depth is its genotype's."""
    classes: int
    image_size: int
    image_channels: int = 3
    stem: Literal["cifar", "imagenet"] = "cifar"
    """ImageNet's divides the side by 8 in the DARTS space. Other spaces have one stem."""
    squeeze_excite: bool = False
    """Whether a MobileNet's searched blocks have squeeze-and-excitation."""
    stem_stride: int = 1
    """What strided convolutions before a cell network's own stem divide the side by."""

    def __post_init__(self) -> None:
        for name, largest in _LARGEST.items():
            Range(int, 1, largest).check(name, getattr(self, name))
        OneOf(("cifar", "imagenet")).check("stem", self.stem)
        STEM_STRIDES.check("stem_stride", self.stem_stride)
        FLAG.check("squeeze_excite", self.squeeze_excite)

    @property
    def is_mobile_setting(self) -> bool:
        """Whether `MOBILE_LIMIT` applies."""
        return self.stem == "imagenet"


@dataclasses.dataclass(frozen=True)
class Size:
    """Trainable parameters, and one image's multiply-adds in convolutions and dense layers."""

    parameters: int
    madds: int

    def __add__(self, other: Size) -> Size:
        return Size(self.parameters + other.parameters, self.madds + other.madds)

    def __mul__(self, times: int) -> Size:
        return Size(self.parameters * times, self.madds * times)


NOTHING = Size(0, 0)


def halved(side: int) -> int:
    """After a layer of stride 2."""
    return -(-side // 2)


def convolution(inputs: int, outputs: int, kernel: int, side: int) -> Size:
    """Without a bias. `side` is the output's, and `inputs` the channels that one filter reads."""
    weights = inputs * outputs * kernel**2
    return Size(weights, weights * side**2)


def normalization(channels: int) -> Size:
    return Size(2 * channels, 0)


def normalized_convolution(inputs: int, outputs: int, kernel: int, side: int) -> Size:
    return convolution(inputs, outputs, kernel, side) + normalization(outputs)


def strided_stem(scale: Scale) -> tuple[Size, int, int]:
    """Its size, and the channels and the side of its output, which is padded for two reductions."""
    total, width, side = NOTHING, scale.image_channels, scale.image_size
    for _ in range(scale.stem_stride.bit_length() - 1):
        side = halved(side)
        total += normalized_convolution(width, scale.channels, 3, side)
        width = scale.channels
    return total, width, side + -side % 4 * (scale.stem_stride > 1)


def dense(inputs: int, outputs: int) -> Size:
    return Size((inputs + 1) * outputs, inputs * outputs)
