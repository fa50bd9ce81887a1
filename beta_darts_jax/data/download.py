"""Checked downloads."""

import dataclasses
from pathlib import Path

from beta_darts_jax.errors import UserError


@dataclasses.dataclass(frozen=True)
class Download:
    url: str
    sha256: str


def fetch(download: Download, folder: Path) -> Path:
    """Downloads a file into `folder`. It gets its name only once its checksum is right."""
    import pooch
    import requests

    name = download.url.rpartition("/")[2]
    remedy = f"Fetch it by hand and put it at {folder / name}, or pass --data-dir."
    try:
        pooch.retrieve(download.url, f"sha256:{download.sha256}", name, folder, progressbar=True)
    except requests.RequestException as error:
        cause = type(error).__name__ if error.response is None else error.response.status_code
        raise UserError(f"Cannot download {download.url} ({cause}).\n{remedy}") from error
    except ValueError as error:
        raise UserError(f"{download.url} arrived with a wrong checksum.\n{remedy}") from error
    return folder / name
