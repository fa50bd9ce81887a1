"""The NAS-Bench-201 supernet."""

from torch import Tensor, nn

from .operations import MixedEdge, mixed_nodes, operation, relu_conv_norm, stem

OPERATIONS = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
EDGES = 6


class Cell(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.edges = nn.ModuleList(
            MixedEdge(operation(name, width, 1, affine=False) for name in OPERATIONS)
            for _ in range(EDGES)
        )

    def forward(self, x: Tensor, mixture: Tensor) -> Tensor:
        return mixed_nodes([x], self.edges, mixture)[-1]


class Reduction(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = relu_conv_norm(width, 2 * width, 3, 2, affine=True)
        self.second = relu_conv_norm(2 * width, 2 * width, 3, 1, affine=True)
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(width, 2 * width, 1, bias=False))

    def forward(self, x: Tensor, _: Tensor) -> Tensor:
        return self.second(self.first(x)) + self.shortcut(x)


class Supernet(nn.Module):
    alpha_shape = EDGES, len(OPERATIONS)
    alpha_padding = 0.0
    clips_mixture = True

    def __init__(self, channels: int, layers: int, classes: int = 10) -> None:
        super().__init__()
        self.stem = stem(channels)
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
