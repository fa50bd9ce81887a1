"""Where downloads, imported tables and compiled code are kept."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """`$BETA_DARTS_HOME`, or else the platform's cache folder."""
    chosen = os.environ.get("BETA_DARTS_HOME")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("beta-darts")
