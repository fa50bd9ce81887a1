import dataclasses
from pathlib import Path
from typing import Annotated, Any

import tyro

from beta_darts_jax.cli.export import ModelCommand


@dataclasses.dataclass(frozen=True, kw_only=True)
class Predict(ModelCommand):
    """Label image files with a trained network."""

    images: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="IMAGE...")]
    """Image files, or folders that hold them at any depth."""
    csv: Path | None = None
    """Also write every class's probability to this file."""

    def run(self) -> Any:
        from beta_darts_jax.api.deploying import predict

        return predict(self.folder, self.images, csv=self.csv, **self.options())
