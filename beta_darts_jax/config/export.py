"""The choices of an export."""

from typing import Literal

ModelFormat = Literal["onnx", "stablehlo"]
