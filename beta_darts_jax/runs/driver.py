"""Runs a program for many seeds: groups them, shows progress, saves and resumes."""

import concurrent.futures
import contextlib
import dataclasses
import gc
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from beta_darts_jax.errors import UserError
from beta_darts_jax.layers.backend import runs_take_turns
from beta_darts_jax.progress import progress_bar
from beta_darts_jax.records.folders import RunFolder
from beta_darts_jax.records.results import Status
from beta_darts_jax.runs import checkpoints, environment
from beta_darts_jax.runs.loop import Program, RunState, advance, start

# On a CPU each dispatch maps its working memory afresh, so it should hold many steps.
_DISPATCH_SECONDS = 5.0
_USABLE_MEMORY = 0.8
_STATE_COPIES = 5  # A dispatch's input, output and loop carry, and the host's copies to save.

TakeSteps = Callable[[RunState, int, int], RunState]


@dataclasses.dataclass(frozen=True)
class Run:
    seed: int
    numbers: Any
    folder: RunFolder


@dataclasses.dataclass(frozen=True)
class Driver:
    program: Program
    data: Any
    """On the device."""
    checkpoint_seconds: float = 60.0
    max_parallel: int | None = None

    def run(self, runs: Sequence[Run]) -> None:
        """Takes each run from its checkpoint, or from the start, to its result."""
        width = self._width(runs)
        for first in range(0, len(runs), width):
            group = runs[first : first + width]
            while group:
                group = self._run_group(group)

    def _width(self, runs: Sequence[Run]) -> int:
        """How many runs fit in memory together, in groups of nearly equal size."""
        width = min(len(runs), self.max_parallel or len(runs))
        if width > 1:
            leaves = jax.tree.leaves(self._abstract_state(runs[0]))
            needed = _STATE_COPIES * sum(leaf.size * leaf.dtype.itemsize for leaf in leaves)
            budget = _USABLE_MEMORY * environment.free_bytes()
            if runs_take_turns():
                budget /= 2  # The runs share one set of activations, which gets the other half.
            else:
                needed += _working_bytes(self._lower(runs[:1]).compile())
            width = int(np.clip(budget // needed, 1, width))
        return math.ceil(len(runs) / math.ceil(len(runs) / width))

    def _run_group(self, group: Sequence[Run]) -> list[Run]:
        """Advances runs together; returns those that should go on in a new group."""
        label = f"Seed{'s' * (len(group) > 1)} {', '.join(str(run.seed) for run in group):.30}"
        with progress_bar(f"{label}: compiling", bar_format="{desc}", leave=False):
            states, take_steps = self.prepare(group)

        step, stride, saved_at = _next_step(states), 1, time.monotonic()
        with progress_bar(label, total=self.program.total_steps, initial=step, unit="step") as bar:
            try:
                while _keeps_group(states):
                    began, running = time.monotonic(), _running(states).sum()
                    states = take_steps(states, step, step + stride)
                    now, step = time.monotonic(), _next_step(states)
                    bar.update(step - bar.n)
                    target = min(_DISPATCH_SECONDS, self.checkpoint_seconds)
                    stride = max(1, min(20 * stride, round(stride * target / (now - began))))
                    if now - saved_at >= self.checkpoint_seconds:
                        self._save(group, states)
                        saved_at = time.monotonic()
                    elif _running(states).sum() < running:
                        self._save(group, states, only_ended=True)
            except KeyboardInterrupt:
                self._save(group, states)
                raise
        self._save(group, states)
        return [run for run in group if not run.folder.has_result]

    def prepare(self, group: Sequence[Run]) -> tuple[RunState, TakeSteps]:
        """The group's stacked states, and the compiled `take_steps(states, first, stop)`."""
        with _without_garbage_collection(), concurrent.futures.ThreadPoolExecutor(1) as pool:
            # One core compiles the initialisation while the other traces the steps.
            begin = pool.submit(start.lower(self.program, group[0].numbers, self.data).compile)
            like = self._abstract_state(group[0])
            saved = [checkpoints.load(run.folder.checkpoints, like) for run in group]
            compiled = self._lower(group).compile()
        pairs = zip(saved, group, strict=True)
        states = _stack([state or begin.result()(run.numbers, self.data) for state, run in pairs])
        numbers = _stack([run.numbers for run in group])
        needed, free = _working_bytes(compiled), environment.free_bytes()
        if needed > free:
            raise UserError(
                f"A step needs {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB is "
                f"free; lower {'--max-parallel, ' * (len(group) > 1)}--batch-size, --channels, "
                "--layers or --image-size."
            )

        def take_steps(states: RunState, first: int, stop: int) -> RunState:
            bounds = np.int32(first), np.int32(min(stop, self.program.total_steps))
            return jax.block_until_ready(compiled(states, numbers, self.data, *bounds))

        return states, take_steps

    def _abstract_state(self, run: Run) -> RunState:
        return start.eval_shape(self.program, run.numbers, self.data)

    def _lower(self, group: Sequence[Run]) -> jax.stages.Lowered:
        def stacked(leaf: Any) -> jax.ShapeDtypeStruct:
            dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
            return jax.ShapeDtypeStruct((len(group), *leaf.shape), dtype)

        states, numbers = jax.tree.map(stacked, (self._abstract_state(group[0]), group[0].numbers))
        return advance.lower(self.program, states, numbers, self.data, np.int32(0), np.int32(0))

    def _save(self, group: Sequence[Run], states: RunState, only_ended: bool = False) -> None:
        for lane, (run, running) in enumerate(zip(group, _running(states), strict=True)):
            if run.folder.has_result or (only_ended and running):
                continue
            state = jax.tree.map(lambda x, lane=lane: np.asarray(x)[lane, ...], states)
            steps, status = int(state.steps), Status(int(state.status))
            checkpoints.save(run.folder.checkpoints, steps, state)
            run.folder.write(self.program.summarize(state.program, steps, status, run.seed))


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Tracing makes many objects that all stay alive; scanning them is a tenth of the start-up."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _stack(trees: Sequence[Any]) -> Any:
    return jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *trees))


def _running(states: RunState) -> np.ndarray:
    return np.asarray(states.status) == Status.RUNNING


def _working_bytes(compiled: jax.stages.Compiled) -> int:
    analysis = compiled.memory_analysis()
    return int(analysis.temp_size_in_bytes) if analysis else 0


def _next_step(states: RunState) -> int:
    """Where the slowest running run is or, if all have ended, how far the last one got."""
    steps = np.asarray(states.steps)
    return int(steps.min(where=_running(states), initial=steps.max()))


def _keeps_group(states: RunState) -> bool:
    """Side by side, an ended run still fills its lane; shedding half is worth a compilation."""
    running = _running(states)
    return bool(running.any() if runs_take_turns() else running.mean() > 0.5)
