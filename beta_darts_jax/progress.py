"""Notes and progress bars, all on stderr."""

import sys
from typing import Any

from tqdm import tqdm


def note(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress_bar(description: str, **options: Any) -> tqdm:
    """A bar with the time left. In a log file it is redrawn only twice a minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(desc=description, mininterval=interval, maxinterval=interval, **options)
