"""Times search and training beside PyTorch on this machine, and prints Markdown tables."""

import itertools
import statistics
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, get_args

import contenders
import tyro
from contenders import Size, Space, search_command
from racing import Build, Stepper, race

PAPER = Size(16, 5)
SEARCH, TRAIN = "beta-darts search", "beta-darts train"
METHODS = "darts sdarts-rs snas darts-minus gdas pc-darts darts-second-order sdarts-adv"
Part = Literal[
    "steps",
    "darts-steps",
    "oneshot-steps",
    "mobilenet-steps",
    "cnas",
    "training",
    "methods",
    "seeds",
]
SEARCHED: dict[Part, Space] = {
    "steps": "nasbench201",
    "darts-steps": "darts",
    "oneshot-steps": "nasbench1shot1-3",
    "mobilenet-steps": "mobilenet",
}
Variant = Literal["mixed-precision", "remat"]


def main(
    parts: tuple[Part, ...] = get_args(Part),
    sizes: tuple[str, ...] = ("16x5", "7x2x17x96", "12x1x256x28"),
    darts_sizes: tuple[str, ...] = ("16x8",),
    oneshot_sizes: tuple[str, ...] = ("16x3",),
    mobilenet_sizes: tuple[str, ...] = ("16x4",),
    training_sizes: tuple[str, ...] = ("36x20",),
    compiled: tuple[str, ...] = (),
    variants: tuple[Variant, ...] = (),
    space: Space = "nasbench201",
    rounds: int = 5,
    samples: int = 24,
    seeds: tuple[int, ...] = (4, 16),
    minutes: float | None = None,
) -> None:
    """Time search and training beside PyTorch. Keep the machine otherwise idle.

    Args:
        parts: Which tables to make.
        sizes: NAS-Bench-201 supernets, as CHANNELSxLAYERS or CHANNELSxLAYERSxBATCHxSIDE.
        darts_sizes: DARTS supernets, for CNAS too.
        oneshot_sizes: Supernets of NAS-Bench-1Shot1's third space.
        mobilenet_sizes: MobileNet supernets.
        training_sizes: DARTS_V2 networks.
        compiled: Sizes at which to time torch.compile too. It takes minutes, then is cached.
        variants: Also time our steps with each of these settings on.
        space: Where to time the methods, at the first of its sizes.
        rounds: Timed blocks for each program. The programs take turns, so they share any noise.
        samples: The fewest architectures in a block of CNAS's steps, whose costs differ.
        seeds: How many to time together, beside one.
        minutes: For each table of steps. A program that compiles too long for that is left out.
    """

    def ours(name: str, program: Callable[..., Stepper], size: Size) -> dict[str, Build]:
        settings = {name: {}} | {f"{name} --{v}": {v.replace("-", "_"): True} for v in variants}
        return {label: partial(program, size, **each) for label, each in settings.items()}

    def pytorch(
        program: Callable[..., Stepper], size: Size, compiles: bool = True
    ) -> dict[str, Build]:
        kinds = ["released", "tuned"] + ["compiled"] * (
            compiles and size in map(Size.parse, compiled)
        )
        return {f"PyTorch {kind}": partial(program, size, kind) for kind in kinds}

    seconds = minutes and 60 * minutes

    def time_search(space: Space, size: Size) -> None:
        own = ours(SEARCH, partial(search_command, space=space), size)
        if space == "nasbench201":
            own["jax.jit(step)"] = partial(contenders.jitted_step, size)
        peers = pytorch(partial(contenders.pytorch_search, space=space), size)
        time_steps(f"One search step in {space}, {size}", own, peers, rounds, seconds)

    def time_cnas(size: Size) -> None:
        own = ours(f"{SEARCH}, CNAS", partial(contenders.weight_steps, method="cnas-fixed"), size)
        mixture = {f"{SEARCH}, full mixture": partial(contenders.weight_steps, size, "darts")}
        # torch.compile would compile each new architecture.
        peers = pytorch(contenders.pytorch_sampled, size, compiles=False)
        title = f"One weight step in darts, {size}"
        time_steps(
            title, own | mixture, peers, rounds, seconds, dict.fromkeys(own | peers, samples)
        )

    supernets = {"nasbench201": sizes, "darts": darts_sizes}
    supernets |= {"nasbench1shot1-3": oneshot_sizes, "mobilenet": mobilenet_sizes}
    for searched in (SEARCHED[part] for part in SEARCHED if part in parts):
        for size in map(Size.parse, supernets[searched]):
            time_search(searched, size)
    if "cnas" in parts:
        for size in map(Size.parse, darts_sizes):
            time_cnas(size)
    if "training" in parts:
        for size in map(Size.parse, training_sizes):
            own = ours(TRAIN, contenders.train_command, size)
            peers = pytorch(contenders.pytorch_training, size)
            title = f"One training step of {contenders.ARCHITECTURE}, {size}"
            time_steps(title, own, peers, rounds, seconds)
    if "methods" in parts:
        time_methods(space, Size.parse(supernets[space][0]), rounds)
    if "seeds" in parts:
        time_seeds(seeds, rounds)


def time_steps(
    title: str,
    ours: dict[str, Build],
    peers: dict[str, Build],
    rounds: int,
    seconds: float | None,
    fewest_steps: dict[str, int] | None = None,
) -> None:
    """Ours start with nothing cached, and the first of them is the measure of the rest."""
    results = race(ours | peers, rounds, ours, fewest_steps, seconds)
    if not (measure := results.get(next(iter(ours)))):
        sys.exit("Ours is the measure of the rest; give more --minutes.")
    speed = ["Best, s", "Median, s", "Best ÷ ours", "÷ ours, median over rounds"]
    show(
        title,
        ["Program", "Device", *speed, "Peak memory, GB", "Launch to the first step's end, s"],
        (
            [
                *(name, result.device, result.best, statistics.median(result.times)),
                *(result.best / measure.best, result.median_ratio(measure)),
                *(result.peak_gigabytes, result.first_step_seconds),
            ]
            for name, result in results.items()
        ),
    )


def time_methods(space: Space, size: Size, rounds: int) -> None:
    search = partial(search_command, size, space=space)
    results = race({name: partial(search, method=name) for name in METHODS.split()}, rounds)
    darts = results["darts"]
    show(
        f"One step of each method in {space}, {size}",
        ["Method", "Best, s", "Best ÷ DARTS", "÷ DARTS, median over rounds", "Peak memory, GB"],
        (
            [name, own.best, own.best / darts.best, own.median_ratio(darts), own.peak_gigabytes]
            for name, own in results.items()
        ),
    )


def time_seeds(counts: tuple[int, ...], rounds: int) -> None:
    results = race({count: partial(search_command, PAPER, count) for count in (1, *counts)}, rounds)
    show(
        "Seeds run together",
        ["Seeds", "Best step, s", "÷ as many single runs", "Peak memory, GB"],
        (
            [count, result.best, result.best / (count * results[1].best), result.peak_gigabytes]
            for count, result in results.items()
        ),
    )


def show(title: str, header: list[str], rows: Iterable[list[object]]) -> None:
    print(f"\n### {title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        cells = (f"{cell:#.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
