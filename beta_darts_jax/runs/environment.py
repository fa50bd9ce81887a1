"""The machine: how it computes, its memory, its libraries and its cache of compiled code."""

import contextlib
import datetime
import functools
import gc
import platform
from importlib import metadata
from pathlib import Path

import jax
import psutil

from beta_darts_jax import __version__
from beta_darts_jax.config.home import home
from beta_darts_jax.config.shared import Form, Precision, RunConfig
from beta_darts_jax.errors import UserError
from beta_darts_jax.layers.backend import default_form, default_precision
from beta_darts_jax.runs import hosts
from beta_darts_jax.runs.devices import devices_for

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "llvmlite")


def form_for(config: RunConfig) -> Form:
    if config.form == "tuned" and default_form() != "tuned":
        raise UserError("form is tuned, which runs only on a CPU; use plain on this device.")
    return config.form or default_form()


def precision_for(config: RunConfig) -> Precision:
    return config.precision or default_precision()


def describe(config: RunConfig) -> dict[str, object]:
    """One start of a run."""
    resolved: dict[str, object] = {"form": form_for(config), "precision": precision_for(config)}
    resolved["data_dir"] = config.data_dir and config.data_dir.absolute()
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "device": f"{jax.devices()[0].device_kind} ({platform.machine()})",
        "devices": len(devices_for(config)),
        "hosts": hosts.count(),
        "versions": _versions(),
        "config": vars(config) | resolved,
    }


@functools.cache
def _versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "beta-darts-jax": __version__}
    return own | {name: metadata.version(name) for name in _LIBRARIES}


def free_bytes() -> int:
    """The memory left on a device, on the host that has least."""
    return -int(hosts.largest(-_free_here())[0])


def _free_here() -> int:
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return int(stats["bytes_limit"] - stats["bytes_in_use"])
    available = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # A container may have a limit of its own.
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        available = min(available, limit - psutil.Process().memory_info().rss)
    return int(available)


def make_room_for_code() -> None:
    """Drops JAX's compilations from memory once they hold a third of Linux's memory maps.

    On a CPU a step takes thousands of them, and XLA crashes when none are left.
    """
    with contextlib.suppress(OSError):
        limit = int(Path("/proc/sys/vm/max_map_count").read_text())
        if Path("/proc/self/maps").read_bytes().count(b"\n") > limit // 3:
            jax.clear_caches()
            gc.collect()


def cache_compilations() -> None:
    """Turns JAX's persistent cache on, unless the user has set it up."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(home() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
