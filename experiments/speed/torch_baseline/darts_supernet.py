"""The DARTS supernet."""

import torch
from torch import Tensor, nn

from .darts_cells import Place, stem_and_cells
from .operations import MixedEdge, mixed_nodes, operation

OPERATIONS = (
    *("none", "max_pool_3x3", "avg_pool_3x3", "skip_connect"),
    *("sep_conv_3x3", "sep_conv_5x5", "dil_conv_3x3", "dil_conv_5x5"),
)
TARGETS = range(2, 6)
SOURCES = [source for target in TARGETS for source in range(target)]


def _candidate(name: str, width: int, stride: int) -> nn.Module:
    op = operation(name, width, stride, affine=False)
    return nn.Sequential(op, nn.BatchNorm2d(width, affine=False)) if "pool" in name else op


class Cell(nn.Module):
    def __init__(self, place: Place) -> None:
        super().__init__()
        self.reduces, self.output_width = place.reduces, len(TARGETS) * place.width
        self.preprocessing = place.preprocessing(affine=False)
        self.edges = nn.ModuleList(
            MixedEdge(_candidate(op, place.width, place.stride(source)) for op in OPERATIONS)
            for source in SOURCES
        )

    def forward(self, older: Tensor, newer: Tensor, mixture: Tensor) -> Tensor:
        inputs = [self.preprocessing[0](older), self.preprocessing[1](newer)]
        return torch.cat(mixed_nodes(inputs, self.edges, mixture), 1)


class Supernet(nn.Module):
    alpha_shape = 2, len(SOURCES), len(OPERATIONS)  # The normal cell, then the reduction.
    alpha_padding = 0.0
    clips_mixture = False
    cell = Cell

    def __init__(self, channels: int, layers: int, classes: int = 10) -> None:
        super().__init__()
        self.stem, self.cells = stem_and_cells(channels, layers, self.cell)
        self.classifier = nn.Linear(self.cells[-1].output_width, classes)

    def forward(self, images: Tensor, mixture: Tensor) -> Tensor:
        older = newer = self.stem(images)
        for cell in self.cells:
            older, newer = newer, cell(older, newer, mixture[int(cell.reduces)])
        return self.classifier(newer.mean((2, 3)))
