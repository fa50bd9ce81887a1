"""What `predict` returns."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from beta_darts_jax.reports.sheets import Sheet


@dataclasses.dataclass(frozen=True, eq=False)
class PredictionResult:
    run: Path
    """The seed's folder."""
    class_names: tuple[str, ...]
    files: list[str]
    probabilities: np.ndarray
    """[files, classes]."""

    @property
    def labels(self) -> list[str]:
        """Each file's likeliest class."""
        return [self.class_names[best] for best in self.probabilities.argmax(1)]

    def to_json(self) -> dict[str, Any]:
        predictions = [
            {"file": file, "label": label, "probability": max(row), "probabilities": row}
            for file, label, row in self._rows()
        ]
        return {"run": str(self.run), "class_names": self.class_names, "predictions": predictions}

    def csv(self) -> bytes:
        header = ["file", "label", "probability", *(f"p({name})" for name in self.class_names)]
        rows = [[file, label, max(row), *row] for file, label, row in self._rows()]
        return Sheet("", header, rows).csv().encode(errors="replace")  # A name may not be UTF-8.

    def __str__(self) -> str:
        """One line for each file. A table of many thousands would take long to lay out."""
        width = max(map(len, self.labels))
        lines = (f"{label:{width}}  {max(row):.4f}  {file}" for file, label, row in self._rows())
        return "\n".join(lines)

    def _rows(self) -> Iterator[tuple[str, str, list[float]]]:
        rows = (row.tolist() for row in self.probabilities)
        return zip(self.files, self.labels, rows, strict=True)
