"""A run's latest state on disk, through Orbax.

Orbax takes a millisecond and two files for each array, and a state has up to thousands. So it gets
one vector for each type, and the names and shapes of their parts as metadata.
"""

import collections
import contextlib
import logging
import math
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from beta_darts_jax.errors import UserError
from beta_darts_jax.runs import hosts

Layout = list[tuple[str, str, tuple[int, ...]]]
"""Each array's name, type and shape."""


def start_saving(folder: Path, step: int, state: Any) -> Callable[[], None]:
    """Saves a tree of NumPy arrays in the background; returns what waits for that.

    Every host must call both. The previous checkpoint goes only once this one is whole.
    """
    if (folder / str(step)).exists():
        return lambda: None
    with _failure_reported(folder), contextlib.ExitStack() as stack:
        # Orbax clears interrupted saves in a thread that only a save waits for, so ask only here.
        checkpointer = stack.enter_context(_checkpointer(folder, clean_up=True))
        hosts.on_writer(lambda: _check_room(folder, state))
        arrays = _by_name(state)
        metadata: Any = {"arrays": _layout(arrays), "crc32": _checksum(arrays)}
        saving = checkpointer.save_async(step, _packed(arrays), custom_metadata=metadata)
        still_open = stack.pop_all()

    def wait() -> None:
        with _failure_reported(folder), still_open:
            saving.result()

    return wait


def load(folder: Path, like: Any) -> Any | None:
    """The latest checkpoint as NumPy arrays, in the structure and shapes of `like`, if any."""
    if (arrays := read(folder)) is None:
        return None
    wanted = _by_name(like)
    if differences := set(_layout(arrays)) ^ set(_layout(wanted)):
        raise _unreadable(folder, f"{min(differences)[0]} does not fit this run")
    return jax.tree.unflatten(jax.tree.structure(like), map(arrays.get, wanted))


def read(folder: Path) -> dict[str, np.ndarray] | None:
    """The latest checkpoint's arrays by name, if there is one."""
    if not folder.exists():
        return None
    with _checkpointer(folder) as checkpointer:
        if checkpointer.latest is None:
            return None
        try:
            metadata = checkpointer.checkpointables_metadata().custom_metadata
            arrays, checksum = _unpacked(checkpointer.load(), metadata["arrays"]), metadata["crc32"]
        except Exception as error:  # Orbax raises bare `Exception` for unreadable arrays.
            raise _unreadable(folder, _cause(error)) from error
    if _checksum(arrays) != checksum:
        raise _unreadable(folder, "its checksum is wrong")
    return arrays


def _by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _layout(arrays: dict[str, Any]) -> Layout:
    return [(name, array.dtype.name, array.shape) for name, array in arrays.items()]


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    """Orbax's files have none."""
    return zlib.crc32(b"".join(array.tobytes() for array in arrays.values()))


def _packed(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    parts = collections.defaultdict(list)
    for array in arrays.values():
        parts[array.dtype.name].append(array)
    return {kind: np.concat(own, axis=None) for kind, own in parts.items()}


def _unpacked(vectors: dict[str, np.ndarray], layout: Layout) -> dict[str, np.ndarray]:
    arrays = {}
    for name, kind, shape in layout:
        part, vectors[kind] = np.split(vectors[kind], [math.prod(shape)])
        arrays[name] = part.reshape(shape)
    return arrays


def _unreadable(folder: Path, cause: str) -> UserError:
    return UserError(
        f"The checkpoint in {folder} cannot be read ({cause}); restore it, "
        "or delete that folder to run this seed from the start."
    )


@contextlib.contextmanager
def _failure_reported(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        raise OSError(
            f"Cannot save a checkpoint in {folder} ({_cause(error)}). Earlier ones are intact: "
            "make room and run the same command again.",
        ) from error


def _check_room(folder: Path, state: Any) -> None:
    """Meets a full disk or quota here, where it fails once and not in each of Orbax's threads."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(bytes(2**20 + sum(leaf.nbytes for leaf in jax.tree.leaves(state))))


@contextlib.contextmanager
def _checkpointer(folder: Path, clean_up: bool = False) -> Iterator[Any]:
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # Orbax logs a traceback for each error that it also raises.
    context = ocp.Context()
    # OCDBT finds its parts by a glob, so a "[" in the folder's path would make them unreadable.
    context.array.saving.use_ocdbt = False
    try:
        with ocp.training.Checkpointer(
            folder.resolve(),
            context=context,
            save_decision_policy=ocp.training.save_decision_policies.FixedIntervalPolicy(1),
            preservation_policy=ocp.training.preservation_policies.LatestN(1),
            cleanup_tmp_directories=clean_up,
        ) as checkpointer:
            yield checkpointer
    finally:
        logger.setLevel(level)


def _cause(error: BaseException) -> str:
    """The system's own words where TensorStore quotes them, or else the start of the message."""
    while error.__cause__:
        error = error.__cause__
    match = re.search(r"OS error \d+: ([^\]]*)", str(error))
    return match[1] if match else " ".join(str(error).split())[:120]
