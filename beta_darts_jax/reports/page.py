"""`report`: one self-contained page, with the tables and figures as files beside it."""

import base64
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, get_args

import jinja2
from matplotlib.figure import Figure

from beta_darts_jax import __version__
from beta_darts_jax.config.checks import OneOf, as_tuple
from beta_darts_jax.config.outputs import FigureFormat
from beta_darts_jax.errors import UserError
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.records.comparisons import find_listing
from beta_darts_jax.reports import charts, figures
from beta_darts_jax.reports.cell_figure import cell_figure
from beta_darts_jax.reports.cells import cell_of
from beta_darts_jax.reports.comparison import Comparison, VariantResult
from beta_darts_jax.reports.curriculum import has_stages, stages_sheet
from beta_darts_jax.reports.drawing import drawable, render, styled
from beta_darts_jax.reports.sheets import show
from beta_darts_jax.reports.tables import remarks, tables
from beta_darts_jax.reports.tensorboard import write_scalars
from beta_darts_jax.reports.training_tables import training_sheets

_MOST_CELLS = 6  # Drawn for each method; the tables list all.


def report(
    folder: Path | str,
    out: Path | str | None = None,
    *,
    figure_formats: Sequence[FigureFormat] = (),
    tensorboard: bool = False,
) -> Path:
    """Writes the report of a comparison, a search, a run or a folder of searches.

    Args:
        out: The folder to write to; `folder/report` if omitted.
        figure_formats: Also save each figure as "pdf", "png" or "svg".
        tensorboard: Also write each run's curves as TensorBoard scalars.

    Returns:
        The page's path.
    """
    known, folder = OneOf(get_args(FigureFormat)), Path(folder).expanduser()
    formats = [known.check("a figure format", each) for each in as_tuple(figure_formats)]
    comparison = Comparison.of(folder, find_listing(folder))
    every_run = [run for each in comparison.variants.values() for run in each.search.runs]
    if not any(run.history for run in every_run):
        raise UserError(f"No run in {folder} has saved an epoch, so there is nothing to report.")
    out = folder / "report" if out is None else Path(out).expanduser()
    if tensorboard:
        write_scalars(comparison, out / "tensorboard")

    def write(name: str, content: str | bytes) -> None:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out / name, content)

    def embed(name: str, figure: Figure) -> str:
        files = {each: render(figure, each) for each in {"svg", *formats}}
        for each in formats:
            write(f"figures/{name}.{each}", files[each])
        return "data:image/svg+xml;base64," + base64.b64encode(files["svg"]).decode()

    def section(number: int, variant: VariantResult) -> dict[str, Any]:
        runs = drawable(variant.search.runs)
        cells = [
            {
                "picture": embed(f"{number}-cell-{place}", cell_figure(found[0])),
                "genotype": genotype,
                "seeds": [run.seed for run in found],
                "headline": comparison.headline(found[0]),
            }
            for place, (genotype, found) in enumerate([*variant.cells.items()][:_MOST_CELLS], 1)
        ]
        return {
            "label": variant.label,
            "cells": cells,
            "more_cells": len(variant.cells) - len(cells),
            "pictures": {
                name: embed(f"{number}-{name}", figure)
                for name, figure in figures.course_figures(runs).items()
            },
            "stages": f"{number}-stages",
        }

    with styled():
        pictures = {name: embed(name, each) for name, each in charts.overview(comparison).items()}
        sections = [section(*each) for each in enumerate(comparison.variants.values(), 1)]
    sheets = tables(comparison) | {
        f"{number}-stages": stages_sheet(variant.search.runs)
        for number, variant in enumerate(comparison.variants.values(), 1)
        if any(map(has_stages, variant.search.runs))
    }
    trainings = training_sheets(comparison)
    for name, sheet in (sheets := sheets | trainings).items():
        for suffix, text in sheet.files().items():
            write(f"tables/{name}.{suffix}", text)

    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    context = {
        "remarks": remarks(comparison),
        "trainings": list(trainings),
        "is_own": bool(comparison.caveat),
        "kind": comparison.kind,
        "benchmark": comparison.table,
        "has_alpha": bool(comparison.with_alpha),
        "has_wide_cells": not any(cell_of(r).graphs()[0].places for r in every_run if r.genotype),
        "has_projection": any(run.projection for run in every_run),
        "headline": comparison.headline_title.replace("\n", " "),
        "show": show,
        "version": __version__,
    }
    write(
        "report.html", template.render(context, sheets=sheets, pictures=pictures, sections=sections)
    )
    return out / "report.html"
