"""The choices of a report."""

from typing import Literal

FigureFormat = Literal["pdf", "png", "svg"]
