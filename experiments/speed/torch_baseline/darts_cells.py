"""How the DARTS space stacks its cells, in the supernet and in evaluation networks alike."""

import dataclasses
from collections.abc import Callable

from torch import nn

from .operations import FactorizedReduce, relu_conv_norm, stem


@dataclasses.dataclass(frozen=True)
class Place:
    """What a cell must know of its place in the network."""

    input_widths: tuple[int, int]
    width: int
    reduces: bool
    follows_reduction: bool

    def preprocessing(self, affine: bool) -> nn.ModuleList:
        older, newer = self.input_widths
        first = (
            FactorizedReduce(older, self.width, affine)
            if self.follows_reduction
            else relu_conv_norm(older, self.width, 1, 1, affine)
        )
        return nn.ModuleList([first, relu_conv_norm(newer, self.width, 1, 1, affine)])

    def stride(self, source: int) -> int:
        return 2 if self.reduces and source < 2 else 1


def stem_and_cells(
    channels: int, layers: int, make_cell: Callable[[Place], nn.Module]
) -> tuple[nn.Module, nn.ModuleList]:
    """Each cell must have an `output_width`."""
    reductions = layers // 3, 2 * layers // 3
    cells, input_widths, width = nn.ModuleList(), (3 * channels, 3 * channels), channels
    for index in range(layers):
        if index in reductions:
            width *= 2
        place = Place(input_widths, width, index in reductions, index - 1 in reductions)
        cells.append(make_cell(place))
        input_widths = input_widths[1], cells[-1].output_width
    return stem(3 * channels), cells
