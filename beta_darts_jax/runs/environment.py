"""The machine: its memory, its libraries and its cache of compiled code."""

import datetime
import platform
from importlib import metadata

import jax
import psutil

from beta_darts_jax import __version__
from beta_darts_jax.config.home import home

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "llvmlite")


def describe() -> dict[str, object]:
    versions = {"python": platform.python_version(), "beta-darts-jax": __version__}
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "device": f"{jax.devices()[0].device_kind} ({platform.machine()})",
        "versions": versions | {name: metadata.version(name) for name in _LIBRARIES},
    }


def free_bytes() -> int:
    """The memory left on the device that computes."""
    stats = jax.devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return int(stats["bytes_limit"] - stats["bytes_in_use"])
    return int(psutil.virtual_memory().available)


def cache_compilations() -> None:
    """Turns JAX's persistent cache on, unless the user has set it up."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(home() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
