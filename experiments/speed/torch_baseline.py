"""The NAS-Bench-201 search step in plain PyTorch, one module per operation.

Three variants: `released` is eager NCHW, and its α pass also computes weight gradients;
`tuned` is channels-last with no unused gradients; `compiled` is `tuned` under `torch.compile`.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EDGES = [(target, source) for target in (1, 2, 3) for source in range(target)]


class Zero(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * 0.0


def relu_conv_norm(inputs: int, outputs: int, size: int, stride: int, affine: bool) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(nn.ReLU(), conv, nn.BatchNorm2d(outputs, affine=affine))


class Cell(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.edges = nn.ModuleList(
            nn.ModuleList(
                [
                    Zero(),
                    nn.Identity(),
                    relu_conv_norm(width, width, 1, 1, affine=False),
                    relu_conv_norm(width, width, 3, 1, affine=False),
                    nn.AvgPool2d(3, 1, 1, count_include_pad=False),
                ]
            )
            for _ in EDGES
        )

    def forward(self, x: Tensor, mixture: Tensor) -> Tensor:
        nodes = [x]
        for target in (1, 2, 3):
            edges = [
                sum(
                    w * op(nodes[source])
                    for w, op in zip(mixture[row], self.edges[row], strict=True)
                )
                for row, (to, source) in enumerate(EDGES)
                if to == target
            ]
            nodes.append(sum(edges))
        return nodes[-1]


class Reduction(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = relu_conv_norm(width, 2 * width, 3, 2, affine=True)
        self.second = relu_conv_norm(2 * width, 2 * width, 3, 1, affine=True)
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(width, 2 * width, 1, bias=False))

    def forward(self, x: Tensor, _: Tensor) -> Tensor:
        return self.second(self.first(x)) + self.shortcut(x)


class Supernet(nn.Module):
    def __init__(self, channels: int, layers: int, classes: int = 10) -> None:
        super().__init__()
        stem = nn.Conv2d(3, channels, 3, padding=1, bias=False)
        self.stem = nn.Sequential(stem, nn.BatchNorm2d(channels))
        self.blocks = nn.ModuleList()
        for stage in range(3):
            if stage:
                self.blocks.append(Reduction(channels << (stage - 1)))
            self.blocks.extend(Cell(channels << stage) for _ in range(layers))
        self.head = nn.Sequential(nn.BatchNorm2d(4 * channels), nn.ReLU())
        self.classifier = nn.Linear(4 * channels, classes)

    def forward(self, images: Tensor, mixture: Tensor) -> Tensor:
        x = self.stem(images)
        for block in self.blocks:
            x = block(x, mixture)
        return self.classifier(self.head(x).mean((2, 3)))


Batch = tuple[Tensor, Tensor]


def make_step(
    net: Supernet, alpha: Tensor, variant: str, strength: float, flood_level: float
) -> Callable[[Batch, Batch], Tensor]:
    """Returns `step(train, valid)`, which updates `alpha` and then `net` in place."""
    released = variant == "released"
    layout = torch.contiguous_format if released else torch.channels_last
    weights = list(net.to(memory_format=layout).parameters())
    forward = net
    if variant == "compiled":
        mode = "reduce-overhead" if alpha.is_cuda else None  # CUDA graphs
        forward = torch.compile(net, mode=mode, dynamic=False)
    adam = torch.optim.Adam([alpha], 3e-4, betas=(0.5, 0.999), weight_decay=1e-3)
    sgd = torch.optim.SGD(weights, 0.025, momentum=0.9, weight_decay=3e-4)

    def loss(batch: Batch, mixture: Tensor) -> Tensor:
        images, labels = batch
        return F.cross_entropy(forward(images.contiguous(memory_format=layout), mixture), labels)

    def step(train: Batch, valid: Batch) -> Tensor:
        adam.zero_grad()
        net.requires_grad_(released)
        (loss(valid, alpha.softmax(1)) + strength * alpha.logsumexp(1).mean()).backward()
        adam.step()

        sgd.zero_grad()
        net.requires_grad_(True)
        mixture = alpha.detach().softmax(1).requires_grad_()
        train_loss = loss(train, mixture)
        ((train_loss - flood_level).abs() + flood_level).backward()
        nn.utils.clip_grad_norm_([*weights, mixture], 5.0)
        sgd.step()
        return train_loss.detach()

    return step
