"""One pass over many images, which reports all the bad ones together."""

import concurrent.futures
import os
from collections.abc import Callable, Sequence

from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import progress_bar

_NAMED, _PIECE, _MOST_THREADS = 3, 16, 8


def visit_all(visit: Callable[[int], None], count: int, task: str, threaded: bool) -> None:
    """Calls `visit` with each index. Threads help with large images, and slow small ones down."""

    def faults_from(start: int) -> list[str]:
        faults = []
        for index in range(start, min(start + _PIECE, count)):
            try:
                visit(index)
            except UserError as error:
                faults.append(str(error))
        return faults

    pool = concurrent.futures.ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    starts, faults = range(0, count, _PIECE), []
    try:
        with progress_bar(task, total=count, unit="image", delay=2) as bar:
            for found in pool.map(faults_from, starts) if threaded else map(faults_from, starts):
                faults += found
                bar.update(min(_PIECE, count - bar.n))
    finally:
        pool.shutdown(cancel_futures=True)
    refuse_unreadable(faults, count)


def refuse_unreadable(faults: Sequence[str], count: int) -> None:
    if faults:
        which = f" The first {_NAMED}:" if len(faults) > _NAMED else ""
        raise UserError(
            f"{len(faults):,} of {count:,} images cannot be read.{which}\n"
            + " ".join(faults[:_NAMED])
        )
