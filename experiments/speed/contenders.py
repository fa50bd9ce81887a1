"""The programs under test. Each lives in its own process, with its own memory and threads."""

import concurrent.futures
import contextlib
import dataclasses
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

BATCH, STRENGTH, FLOOD_LEVEL = 64, 25.0, 1.0

Stepper = Callable[[int], None]
"""Takes that many steps and waits for them."""


@dataclasses.dataclass(frozen=True)
class Size:
    channels: int
    layers: int


def search_command(size: Size, seeds: int = 1, method: str = "beta-darts++") -> Stepper:
    """What `beta-darts search` runs, with its sampling, augmentation and bookkeeping."""
    from beta_darts_jax import SearchConfig, load_images
    from beta_darts_jax.runs.plan import Plan
    from beta_darts_jax.runs.searching import driver_for, search_program, search_run

    settings = {"seeds": range(seeds), "epochs": 1000, "batch_size": BATCH, "frozen_share": 0}
    with tempfile.TemporaryDirectory() as unused:
        config = SearchConfig(**vars(size), **settings, method=method, out=Path(unused))
        plan = Plan.of(config, load_images())
        with driver_for(search_program(plan), plan) as driver:
            states, take_steps = driver.prepare([search_run(plan, s) for s in config.seeds], seeds)
    return lambda steps: take_steps(states, 0, steps)


def jitted_step(size: Size) -> Stepper:
    """`jax.jit(step)`, called once for each step as in a user's own loop."""
    import jax

    import beta_darts_jax as bd
    from beta_darts_jax.layers.backend import default_precision

    jax.config.update("jax_default_matmul_precision", default_precision())
    optimizers = bd.weight_optimizer(flood_level=FLOOD_LEVEL), bd.alpha_optimizer()
    init, step = bd.bilevel_search(bd.NasBench201(**vars(size)), *optimizers)
    batch = jax.device_put(_sample_batch())
    first, step = init(jax.random.key(0), batch[0]), jax.jit(step)

    def take(steps: int) -> None:
        state = first
        for _ in range(steps):
            state, _ = step(state, batch, batch, STRENGTH)
        jax.block_until_ready(state)

    return take


def pytorch(size: Size, variant: str) -> Stepper:
    """Its batch is ready on the device, so it pays nothing for data."""
    from beta_darts_jax.config.home import home

    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(home() / "torchinductor"))
    import torch
    import torch_baseline

    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, as in its convolutions and in ours.
        torch.backends.cudnn.benchmark = True
    images, labels = map(torch.tensor, _sample_batch())
    batch = images.permute(0, 3, 1, 2).contiguous().to(device), labels.long().to(device)
    net = torch_baseline.Supernet(size.channels, size.layers).to(device)
    alpha = (1e-3 * torch.randn(6, 5, device=device)).requires_grad_()
    step = torch_baseline.make_step(net, alpha, variant, STRENGTH, FLOOD_LEVEL)

    def take(steps: int) -> None:
        for _ in range(steps):
            loss = step(batch, batch)
        loss.item()

    return take


def _sample_batch() -> tuple[Any, Any]:
    from beta_darts_jax import load_images

    sample = load_images()
    pixels = sample.images[:BATCH].astype("float32")
    return (pixels - pixels.mean()) / pixels.std(), sample.labels[:BATCH]


class Contender(contextlib.AbstractContextManager):
    """Starts `build(*arguments)` in a new process; `ready_seconds` includes its imports."""

    def __init__(self, build: Callable[..., Stepper], *arguments: Any, home: str = "") -> None:
        began = time.perf_counter()
        self._pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pool.submit(_set_up, build, arguments, home).result()
        self.ready_seconds = time.perf_counter() - began

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def seconds_per_step(self, steps: int) -> float:
        return self._pool.submit(_time, steps).result() / steps

    def peak_memory(self) -> tuple[str, float]:
        """The kind of device, and the most gigabytes in use on it."""
        return self._pool.submit(_peak_memory).result()


_stepper: Stepper


def _set_up(build: Callable[..., Stepper], arguments: tuple[Any, ...], home: str) -> None:
    global _stepper
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch shares the GPU.
    if home:
        os.environ["BETA_DARTS_HOME"] = home
    _stepper = build(*arguments)


def _time(steps: int) -> float:
    began = time.perf_counter()
    _stepper(steps)
    return time.perf_counter() - began


def _peak_memory() -> tuple[str, float]:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and torch.cuda.is_available():
        return torch.cuda.get_device_name(), torch.cuda.max_memory_allocated() / 1e9
    if jax and (stats := jax.devices()[0].memory_stats()):
        return jax.devices()[0].device_kind, stats["peak_bytes_in_use"] / 1e9
    unit = 1 if sys.platform == "darwin" else 1024
    return "CPU", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
