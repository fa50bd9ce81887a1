"""`summarize_data`."""

import dataclasses
from pathlib import Path
from typing import Any

from beta_darts_jax.config.data import DataConfig
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.data.arrays import as_source
from beta_darts_jax.data.sources import open_whole, refuse_inside
from beta_darts_jax.errors import UserError
from beta_darts_jax.reports.data_summary import DataSummary


def summarize_data(source: Any, **settings: Any) -> DataSummary:
    """Checks every image, and tells how a search and a training will see them.

    Args:
        source: A name, a path, or arrays such as `(images, labels)`.
        **settings: The options of `beta-darts data`, as in `image_size=64, sheet="sheet.png"`.

    Raises:
        UserError: For data that a search would refuse.
    """
    config = DataConfig(source=as_source(source), **settings)
    sheet = Path(config.sheet).expanduser() if config.sheet else None
    if sheet:
        _check_sheet(sheet, config.source, config.overwrite)
    data = open_whole(config.source, config.data_dir, config.data_like, config.test_share)
    summary = DataSummary.of(data, config.image_size, SPACES[config.space])
    if sheet:
        from beta_darts_jax.reports.contact_sheet import write_contact_sheet

        write_contact_sheet(sheet, data, summary.image_shape)
    return dataclasses.replace(summary, sheet=str(sheet) if sheet else None)


def _check_sheet(sheet: Path, source: str, overwrite: bool) -> None:
    if sheet.suffix.lower() not in (".png", ".jpg", ".jpeg") or not sheet.parent.is_dir():
        raise UserError(f"sheet is {sheet}; name a .png or .jpg file in a folder that exists.")
    refuse_inside(source, sheet, "--sheet")
    if sheet.exists() and not overwrite:
        raise UserError(f"{sheet} exists; name another file, or give --overwrite.")
