"""The square windows that convolutions and pools slide over an image."""

import dataclasses
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Window:
    """Padded by `margin` on every side, as in PyTorch. A window of size 1 changes nothing."""

    kind: Literal["convolution", "max", "average"]
    size: int
    dilation: int = 1
    stride: int = 1

    @property
    def margin(self) -> int:
        return self.dilation * (self.size // 2)

    @property
    def offsets(self) -> range:
        """Where the taps lie along one side, from the window's corner."""
        return range(0, self.size * self.dilation, self.dilation)

    def sides(self, height: int, width: int) -> tuple[int, int]:
        """Those of the output."""
        slack = 2 * self.margin - self.offsets[-1] - 1
        return (height + slack) // self.stride + 1, (width + slack) // self.stride + 1
