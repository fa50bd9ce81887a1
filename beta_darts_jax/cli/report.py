import dataclasses
from pathlib import Path

import tyro

from beta_darts_jax.config.outputs import FigureFormat


@dataclasses.dataclass(frozen=True)
class Report:
    """Write one HTML page, and the tables as Markdown, CSV and LaTeX."""

    folder: tyro.conf.Positional[Path]
    """A comparison, a search, one seed's run, or a folder of searches."""
    out: Path | None = None
    """The folder to write to. Unset: FOLDER/report."""
    figure_formats: tuple[FigureFormat, ...] = ()
    """Also save each figure in these formats."""
    tensorboard: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write each run's curves as TensorBoard scalars."""

    def run(self) -> Path:
        from beta_darts_jax.reports.page import report

        return report(
            self.folder, self.out, figure_formats=self.figure_formats, tensorboard=self.tensorboard
        )
