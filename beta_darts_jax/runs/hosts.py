"""Processes that run one command together. Alone, nothing here imports JAX or waits."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

from beta_darts_jax.config.shared import RunConfig
from beta_darts_jax.errors import UserError

_PARTING_SECONDS = 30
"""How long a host that exits waits for the others, before all of them are ended."""


def join(config: RunConfig) -> None:
    """Connects to the other hosts, if `config` has any. It must precede all use of a device."""
    if not (config.distributed or config.coordinator):
        return
    import jax

    if jax.distributed.is_initialized():
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    address = config.coordinator
    try:
        jax.distributed.initialize(
            *(address, config.hosts, config.host_index),
            cluster_detection_method=address and "deactivate",
            coordinator_bind_address=address,  # JAX would listen on every interface.
            shutdown_timeout_seconds=_PARTING_SECONDS,
        )
    except (ValueError, RuntimeError) as error:
        raise UserError(
            f"Cannot join the other hosts ({str(error).splitlines()[0]:.150}). Outside Slurm, MPI "
            "and TPU slices, give --coordinator, --hosts and --host-index."
        ) from error


def count() -> int:
    jax = sys.modules.get("jax")
    return jax.process_count() if jax and jax.distributed.is_initialized() else 1


def is_writer() -> bool:
    """Whether this is the one host that writes all files but checkpoints."""
    return count() == 1 or sys.modules["jax"].process_index() == 0


def largest(*values: float) -> list[float]:
    """Each value's maximum over the hosts, so that they decide alike. All of them must ask."""
    return [max(column) for column in zip(*_of_each_host(values), strict=True)]


def check_same(facts: object, what: str) -> None:
    """Refuses on every host unless `facts` prints alike on all of them."""
    digests = _of_each_host(divmod(zlib.crc32(repr(facts).encode()), 2**16))
    if any(each != digests[0] for each in digests):
        raise UserError(
            f"The hosts differ in {what}; give each the same command, data and shared folder."
        )


def on_writer(action: Callable[[], object]) -> None:
    """The other hosts wait for `action`, and fail if it does."""
    has_failed = True
    try:
        if is_writer():
            action()
        has_failed = False
    finally:
        (has_any_failed,) = largest(has_failed)
    if has_any_failed:
        raise UserError("The first host has failed; its output names the cause.")


def _of_each_host(values: Any) -> list[list[float]]:
    if count() == 1 or not values:
        return [list(values)]
    import numpy as np
    from jax.experimental import multihost_utils

    return multihost_utils.process_allgather(np.array(values, np.float32)).tolist()
