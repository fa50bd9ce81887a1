"""The supernet of NAS-Bench-1Shot1's third space."""

import torch
from torch import Tensor, nn

from .operations import MixedEdge, conv_norm, padding_for

BLOCKS, OPERATIONS = 5, 3
ROW_LENGTHS = [OPERATIONS] * BLOCKS + list(range(2, BLOCKS + 2))
"""Each block's operations, then the inputs of each node from 2 to the output."""


def _conv_norm_relu(inputs: int, outputs: int, size: int) -> nn.Module:
    return nn.Sequential(*conv_norm(inputs, outputs, size, momentum=0.997), nn.ReLU(inplace=True))


class Cell(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            MixedEdge([nn.MaxPool2d(3, 1, 1), *(_conv_norm_relu(width, width, k) for k in (3, 1))])
            for _ in range(BLOCKS)
        )
        self.projections = nn.ModuleList(_conv_norm_relu(inputs, width, 1) for _ in range(BLOCKS))
        self.shortcut = _conv_norm_relu(inputs, BLOCKS * width, 1)

    def forward(self, x: Tensor, mixture: Tensor) -> Tensor:
        operations, (*inputs, output) = mixture[:BLOCKS, :OPERATIONS], mixture[BLOCKS:]
        nodes = [self.blocks[0](self.projections[0](x), operations[0])]
        for index, shares in enumerate(inputs, 1):
            parents = self.projections[index](x), *nodes
            mixed = sum(share * parent for share, parent in zip(shares, parents, strict=False))
            nodes.append(self.blocks[index](mixed, operations[index]))
        scaled = [share * node for share, node in zip(output[1:], nodes, strict=True)]
        return output[0] * self.shortcut(x) + torch.cat(scaled, 1)


class Supernet(nn.Module):
    alpha_shape = len(ROW_LENGTHS), max(ROW_LENGTHS)
    clips_mixture = False

    def __init__(self, channels: int, layers: int, classes: int = 10) -> None:
        super().__init__()
        self.alpha_padding = nn.Buffer(padding_for(ROW_LENGTHS))
        self.stem, self.stages = _conv_norm_relu(3, channels, 3), nn.ModuleList()
        inputs = channels
        for width in (channels, 2 * channels, 4 * channels):
            self.stages.append(nn.ModuleList())
            for _ in range(layers):
                self.stages[-1].append(Cell(inputs, width))
                inputs = BLOCKS * width
        self.pool = nn.MaxPool2d(2, 2, 1)
        self.head = nn.Sequential(nn.ReLU(), *conv_norm(inputs, width, 1, affine=False))
        self.classifier = nn.Linear(width, classes)

    def forward(self, images: Tensor, mixture: Tensor) -> Tensor:
        x = self.stem(images)
        for index, cells in enumerate(self.stages):
            x = self.pool(x) if index else x
            for cell in cells:
                x = cell(x, mixture)
        return self.classifier(self.head(x).mean((2, 3)))
