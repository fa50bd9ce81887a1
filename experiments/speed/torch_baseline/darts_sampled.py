"""The DARTS supernet as CNAS runs it: only the sampled operations."""

import random

import torch
from torch import Tensor

from . import darts_supernet
from .darts_supernet import OPERATIONS, TARGETS

Sample = list[list[tuple[int, int]]]
"""For each node of a cell, two (source, operation)."""


def draw(rng: random.Random) -> list[Sample]:
    """A uniform sample of the normal cell and one of the reduction cell."""

    def choice(target: int) -> tuple[int, int]:
        return rng.randrange(target), rng.randrange(len(OPERATIONS))

    return [[[choice(target), choice(target)] for target in TARGETS] for _ in range(2)]


class Cell(darts_supernet.Cell):
    def forward(self, older: Tensor, newer: Tensor, sample: Sample) -> Tensor:
        nodes, first_edge = [self.preprocessing[0](older), self.preprocessing[1](newer)], 0
        for choices in sample:
            left, right = (self.edges[first_edge + i][op](nodes[i]) for i, op in choices)
            first_edge += len(nodes)
            nodes.append(left + right)
        return torch.cat(nodes[2:], 1)


class Supernet(darts_supernet.Supernet):
    """Takes what `draw` returns in place of a mixture."""

    cell = Cell
