"""Times the NAS-Bench-201 search beside PyTorch on this machine, and prints Markdown tables."""

import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from typing import Literal, get_args

import tyro
from contenders import BATCH, Contender, Size, jitted_step, pytorch, search_command

PAPER = Size(16, 5)
OURS = "beta-darts search"
BLOCK_SECONDS = 5.0
METHODS = "darts sdarts-rs snas darts-minus gdas pc-darts darts-second-order sdarts-adv"
Part = Literal["steps", "methods", "seeds", "start"]


def main(
    parts: tuple[Part, ...] = get_args(Part),
    sizes: tuple[str, ...] = ("16x5", "16x1", "4x5", "8x3"),
    compiled: tuple[str, ...] = (),
    rounds: int = 5,
) -> None:
    """Time the NAS-Bench-201 search beside PyTorch. Keep the machine otherwise idle.

    Args:
        parts: Which tables to make.
        sizes: Networks, as CHANNELSxLAYERS.
        compiled: Sizes at which to time torch.compile too. It takes minutes, then is cached.
        rounds: Timed blocks for each program. The programs take turns, so they share any noise.
    """
    if "steps" in parts:
        for text in sizes:
            time_steps(Size(*map(int, text.split("x"))), text in compiled, rounds)
    if "methods" in parts:
        time_methods(rounds)
    if "seeds" in parts:
        time_seeds(rounds)
    if "start" in parts:
        time_start(rounds)


def time_steps(size: Size, compiled: bool, rounds: int) -> None:
    variants = ["released", "tuned", "compiled"][: 2 + compiled]
    builds = {OURS: (search_command, size), "jax.jit(step)": (jitted_step, size)}
    builds |= {f"PyTorch {variant}": (pytorch, size, variant) for variant in variants}
    results = race(builds, rounds)
    ours = min(results[OURS][0])
    show(
        f"One step at C = {size.channels}, N = {size.layers}",
        ["Program", "Device", "Best, s", "Median, s", "Best ÷ ours", "Peak memory, GB"],
        (
            [name, device, min(times), statistics.median(times), min(times) / ours, peak]
            for name, (times, device, peak) in results.items()
        ),
    )


def time_methods(rounds: int) -> None:
    results = race({name: (search_command, PAPER, 1, name) for name in METHODS.split()}, rounds)
    darts = results["darts"][0]
    show(
        "One step of each method",
        ["Method", "Best, s", "Best ÷ DARTS", "÷ DARTS, median over rounds", "Peak memory, GB"],
        (
            [name, min(times), min(times) / min(darts), _median_ratio(times, darts), peak]
            for name, (times, _, peak) in results.items()
        ),
    )


def _median_ratio(times: list[float], others: list[float]) -> float:
    return statistics.median(own / other for own, other in zip(times, others, strict=True))


def time_seeds(rounds: int) -> None:
    results = race({count: (search_command, PAPER, count) for count in (1, 4, 16)}, rounds)
    single = min(results[1][0])
    show(
        "Seeds run together",
        ["Seeds", "Best step, s", "÷ as many single runs", "Peak memory, GB"],
        (
            [count, min(times), min(times) / (count * single), peak]
            for count, (times, _, peak) in results.items()
        ),
    )


def time_start(rounds: int) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as home:
        for cache in ("cold", "cached"):
            with Contender(search_command, PAPER, home=home) as contender:
                rows.append([f"Launch to the first step, {cache}", contender.ready_seconds])
                step = min(contender.seconds_per_step(16) for _ in range(2))
    with tempfile.TemporaryDirectory() as home:
        readme = ["search", "--data-fraction", "0.01", "--stop", "3", "--json", "--out", home]
        seconds, output = command(readme, home)
        steps = json.loads(output)["runs"][0]["epochs"] * math.ceil(250 / BATCH)
        rows.append([f"The README's search, cold ({steps} steps)", seconds])
        rows.append(["The same, outside its steps", seconds - steps * step])
        for arguments in (["lookup", "9930"], ["--help"]):
            times = [command(arguments, home)[0] for _ in range(rounds)]
            rows.append([f"`beta-darts {' '.join(arguments)}`", statistics.median(times)])
    show("Start-up", ["What", "Seconds"], rows)


def race(
    builds: Mapping[object, tuple], rounds: int
) -> dict[object, tuple[list[float], str, float]]:
    """Each program's seconds per step in every round, its device and its peak memory."""
    with contextlib.ExitStack() as stack:
        contenders = {
            name: stack.enter_context(Contender(*build)) for name, build in builds.items()
        }
        blocks = {}
        for name, contender in contenders.items():
            contender.seconds_per_step(3)  # Compiles, and records CUDA graphs.
            blocks[name] = math.ceil(BLOCK_SECONDS / contender.seconds_per_step(2))
        times: dict[object, list[float]] = {name: [] for name in contenders}
        for _ in range(rounds):
            for name, contender in contenders.items():
                contender.seconds_per_step(1)  # Takes back the memory and caches that others used.
                times[name].append(contender.seconds_per_step(blocks[name]))
        return {name: (times[name], *contenders[name].peak_memory()) for name in contenders}


def command(arguments: list[str], home: str) -> tuple[float, str]:
    began = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-m", "beta_darts_jax", *arguments],
        env=os.environ | {"BETA_DARTS_HOME": home},
        text=True,
    )
    return time.perf_counter() - began, output


def show(title: str, header: list[str], rows: Iterable[list[object]]) -> None:
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        cells = (f"{cell:#.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
