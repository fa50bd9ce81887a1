"""The candidate operations of the cell spaces, and the layers around them."""

from typing import Any

import torch
from torch import Tensor, nn


def operation(name: str, width: int, stride: int, affine: bool) -> nn.Module:
    match name.rsplit("_", 1):
        case ["none"]:
            return Zero(stride)
        case ["skip", "connect"]:
            return nn.Identity() if stride == 1 else FactorizedReduce(width, width, affine)
        case ["max_pool", "3x3"]:
            return nn.MaxPool2d(3, stride, 1)
        case ["avg_pool", "3x3"]:
            return nn.AvgPool2d(3, stride, 1, count_include_pad=False)
        case ["nor_conv", size]:
            return relu_conv_norm(width, width, int(size[0]), stride, affine)
        case ["sep_conv", size]:
            halves = (_separable(width, int(size[0]), s, 1, affine) for s in (stride, 1))
            return nn.Sequential(*halves)
        case ["dil_conv", size]:
            return _separable(width, int(size[0]), stride, 2, affine)
    raise ValueError(f"The PyTorch baseline has no operation called {name!r}.")


def stem(width: int) -> nn.Module:
    return conv_norm(3, width, 3)


def conv_norm(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, **norm: Any
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, **norm))


def relu_conv_norm(inputs: int, outputs: int, size: int, stride: int, affine: bool) -> nn.Module:
    return nn.Sequential(nn.ReLU(), *conv_norm(inputs, outputs, size, stride, affine=affine))


def _separable(width: int, size: int, stride: int, dilation: int, affine: bool) -> nn.Module:
    padding = dilation * (size // 2)
    return nn.Sequential(
        nn.ReLU(),
        nn.Conv2d(width, width, size, stride, padding, dilation, groups=width, bias=False),
        nn.Conv2d(width, width, 1, bias=False),
        nn.BatchNorm2d(width, affine=affine),
    )


class Zero(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return (x if self.stride == 1 else x[:, :, :: self.stride, :: self.stride]) * 0.0


class FactorizedReduce(nn.Module):
    def __init__(self, inputs: int, outputs: int, affine: bool) -> None:
        super().__init__()
        self.even = nn.Conv2d(inputs, outputs // 2, 1, 2, bias=False)
        self.odd = nn.Conv2d(inputs, outputs // 2, 1, 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs, affine=affine)

    def forward(self, x: Tensor) -> Tensor:
        x = x.relu()
        return self.norm(torch.cat([self.even(x), self.odd(x[:, :, 1:, 1:])], 1))


class MixedEdge(nn.ModuleList):
    def forward(self, x: Tensor, shares: Tensor) -> Tensor:
        return sum(share * op(x) for share, op in zip(shares, self, strict=True))


def padding_for(row_lengths: list[int]) -> Tensor:
    """What to add to α so that a softmax sees only that many places of each row."""
    is_used = torch.arange(max(row_lengths)) < torch.tensor(row_lengths)[:, None]
    return torch.where(is_used, 0.0, -torch.inf)


def mixed_nodes(inputs: list[Tensor], edges: nn.ModuleList, mixture: Tensor) -> list[Tensor]:
    """The nodes that follow `inputs`. Each sums a `MixedEdge` from every earlier node."""
    nodes, first = list(inputs), 0
    while first < len(edges):
        rows = range(first, first + len(nodes))
        nodes.append(sum(edges[row](nodes[row - first], mixture[row]) for row in rows))
        first = rows.stop
    return nodes[len(inputs) :]
