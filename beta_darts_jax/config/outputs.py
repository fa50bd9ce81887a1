"""The formats that a report and an export can write."""

from typing import Literal

FigureFormat = Literal["pdf", "png", "svg"]
ModelFormat = Literal["onnx", "stablehlo"]
