import dataclasses
from pathlib import Path
from typing import Annotated, Any

import tyro

from beta_darts_jax.config.outputs import ModelFormat


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelCommand:
    """What `export` and `predict` have in common."""

    folder: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A training's folder, one of its seeds', or the search's folder that holds it."""
    seed: int | None = None
    """The training's seed. Unset: the lowest that finished."""
    operations: tuple[str, ...] = ()
    """Your own operations that the network was trained with, each as FILE.py:NAME."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace the file to write, if there is one already."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("seed", "operations", "overwrite")}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Export(ModelCommand):
    """Write a trained network as ONNX or StableHLO, and check the file."""

    out: Path
    """The file to write."""
    format: ModelFormat | None = None
    """Unset: stablehlo if the file's name ends in that, or else onnx."""

    def run(self) -> Any:
        from beta_darts_jax.api.deploying import export

        return export(self.folder, self.out, self.format, **self.options())
