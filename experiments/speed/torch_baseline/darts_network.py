"""The CIFAR evaluation network for a genotype of the DARTS space."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .darts_cells import Place, stem_and_cells
from .operations import operation


class DropPath(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.keep = 1 - rate

    def forward(self, x: Tensor) -> Tensor:
        return x * (x.new_empty(len(x), 1, 1, 1).bernoulli_(self.keep) / self.keep)


def _edge(name: str, width: int, stride: int, drop_path: float) -> nn.Module:
    op = operation(name, width, stride, affine=True)
    is_dropped = drop_path and not isinstance(op, nn.Identity)
    return nn.Sequential(op, DropPath(drop_path)) if is_dropped else op


class Cell(nn.Module):
    def __init__(
        self, place: Place, edges: Sequence[tuple[str, int]], kept: Sequence[int], drop_path: float
    ) -> None:
        super().__init__()
        self.sources, self.kept = [source for _, source in edges], list(kept)
        self.output_width = len(kept) * place.width
        self.preprocessing = place.preprocessing(affine=True)
        self.edges = nn.ModuleList(
            _edge(name, place.width, place.stride(source), drop_path) for name, source in edges
        )

    def forward(self, older: Tensor, newer: Tensor) -> Tensor:
        nodes = [self.preprocessing[0](older), self.preprocessing[1](newer)]
        for first in range(0, len(self.edges), 2):
            left, right = (self.edges[i](nodes[self.sources[i]]) for i in (first, first + 1))
            nodes.append(left + right)
        return torch.cat([nodes[index] for index in self.kept], 1)


def _auxiliary_head(width: int, classes: int) -> nn.Module:
    layers = [nn.ReLU(), nn.AvgPool2d(5, 3)]
    for inputs, outputs, size in (width, 128, 1), (128, 768, 2):
        conv = nn.Conv2d(inputs, outputs, size, bias=False)
        layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(768, classes))


class Network(nn.Module):
    """For training only: it always drops paths, and returns the auxiliary logits too."""

    def __init__(
        self, genotype: Any, channels: int, layers: int, drop_path: float = 0.2, classes: int = 10
    ) -> None:
        def make_cell(place: Place) -> Cell:
            if place.reduces:
                return Cell(place, genotype.reduce, genotype.reduce_concat, drop_path)
            return Cell(place, genotype.normal, genotype.normal_concat, drop_path)

        super().__init__()
        self.stem, self.cells = stem_and_cells(channels, layers, make_cell)
        self.classifier = nn.Linear(self.cells[-1].output_width, classes)
        self.tapped = 2 * layers // 3
        self.auxiliary = _auxiliary_head(self.cells[self.tapped].output_width, classes)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        older = newer = self.stem(images)
        for index, cell in enumerate(self.cells):
            older, newer = newer, cell(older, newer)
            if index == self.tapped:
                auxiliary_logits = self.auxiliary(newer)
        return self.classifier(newer.mean((2, 3))), auxiliary_logits
