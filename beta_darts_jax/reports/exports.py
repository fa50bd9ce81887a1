"""What `export` returns."""

import dataclasses
from pathlib import Path
from typing import Any

from beta_darts_jax.config.outputs import ModelFormat


@dataclasses.dataclass(frozen=True)
class ExportResult:
    """A file that was run, and gave its model's logits."""

    file: Path
    format: ModelFormat
    bytes: int
    run: Path
    """The seed's folder."""
    image_shape: tuple[int, ...]
    class_names: tuple[str, ...]
    checked_images: int
    largest_difference: float
    largest_logit: float

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"file": str(self.file), "run": str(self.run)}

    def __str__(self) -> str:
        return (
            f"Wrote {self.file} ({self.format}, {self.bytes / 1e6:.2f} MB) from {self.run}.\n"
            f"It takes uint8 images [batch, {', '.join(map(str, self.image_shape))}], and gives "
            f"logits and probabilities for {len(self.class_names)} classes.\n"
            f"On {self.checked_images} trial images, with logits up to {self.largest_logit:.3g}, "
            f"it differs from JAX in float32 by at most {self.largest_difference:.1e}."
        )
