"""The MobileNet (ProxylessNAS) supernet, as a softmax mixture."""

import functools

from torch import Tensor, nn

from .operations import MixedEdge, conv_norm, padding_for

BLOCKS = [(expansion, size) for size in (3, 5, 7) for expansion in (3, 6)]
WIDTHS, STRIDES = (24, 40, 80, 96, 192, 320), (2, 2, 2, 1, 2, 1)

_conv_norm = functools.partial(conv_norm, eps=1e-3)


def _activated(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(*_conv_norm(inputs, outputs, size, stride, groups), nn.ReLU6(inplace=True))


def _block(inputs: int, outputs: int, stride: int, expansion: int, size: int) -> nn.Module:
    inner = expansion * inputs
    widening = [_activated(inputs, inner, 1)] if expansion > 1 else []
    depthwise = _activated(inner, inner, size, stride, groups=inner)
    return nn.Sequential(*widening, depthwise, *_conv_norm(inner, outputs, 1))


class Layer(nn.Module):
    """A residual layer has one more option, the skip, which adds nothing."""

    def __init__(self, inputs: int, outputs: int, stride: int, is_residual: bool) -> None:
        super().__init__()
        self.is_residual = is_residual
        self.blocks = MixedEdge(_block(inputs, outputs, stride, *block) for block in BLOCKS)

    def forward(self, x: Tensor, shares: Tensor) -> Tensor:
        mixed = self.blocks(x, shares[: len(BLOCKS)])
        return x + mixed if self.is_residual else mixed


class Supernet(nn.Module):
    clips_mixture = False

    def __init__(self, channels: int, layers: int, classes: int = 10) -> None:
        super().__init__()
        stem, inputs, *widths, head = (round(w * channels / 16) for w in (32, 16, *WIDTHS, 1280))
        self.stem = nn.Sequential(_activated(3, stem, 3, 2), _block(stem, inputs, 1, 1, 3))
        self.layers = nn.ModuleList()
        for width, stride, depth in zip(widths, STRIDES, [layers] * 5 + [1], strict=True):
            self.layers.append(Layer(inputs, width, stride, is_residual=False))
            self.layers.extend(Layer(width, width, 1, is_residual=True) for _ in range(depth - 1))
            inputs = width
        self.head, self.classifier = _activated(inputs, head, 1), nn.Linear(head, classes)
        row_lengths = [len(BLOCKS) + layer.is_residual for layer in self.layers]
        self.alpha_padding = nn.Buffer(padding_for(row_lengths))
        self.alpha_shape = self.alpha_padding.shape

    def forward(self, images: Tensor, mixture: Tensor) -> Tensor:
        x = self.stem(images)
        for layer, shares in zip(self.layers, mixture, strict=True):
            x = layer(x, shares)
        return self.classifier(self.head(x).mean((2, 3)))
