"""The programs under test. Each imports its framework only in the process that runs it."""

import dataclasses
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from racing import Stepper

BATCH, STRENGTH, FLOOD_LEVEL = 64, 25.0, 1.0
TRAINING_BATCH, ARCHITECTURE = 96, "DARTS_V2"

Space = Literal["nasbench201", "darts"]


@dataclasses.dataclass(frozen=True)
class Size:
    channels: int
    layers: int

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split("x")))

    def __str__(self) -> str:
        return f"channels = {self.channels}, layers = {self.layers}"


def search_command(size: Size, seeds: int = 1, **settings: Any) -> Stepper:
    """What `beta-darts search` runs, with its sampling, augmentation and bookkeeping."""
    from beta_darts_jax import SearchConfig, load_images
    from beta_darts_jax.runs.plan import Plan
    from beta_darts_jax.runs.searching import search_driver, search_program, search_run

    settings |= {"seeds": range(seeds), "epochs": 1000, "batch_size": BATCH, "frozen_share": 0}
    with tempfile.TemporaryDirectory() as unused:
        config = SearchConfig(**vars(size), **settings, out=Path(unused))
        plan = Plan.of(config, load_images())
        with search_driver(search_program(plan), plan) as driver:
            states, take_steps = driver.prepare([search_run(plan, s) for s in config.seeds], seeds)
    return lambda steps: take_steps(states, 0, steps)


def train_command(size: Size, **settings: Any) -> Stepper:
    """What `beta-darts train` runs, with its augmentation and bookkeeping."""
    from beta_darts_jax import TrainConfig
    from beta_darts_jax.runs.training import training_driver, training_run
    from beta_darts_jax.runs.training_plan import TrainingPlan

    settings |= {"architecture": ARCHITECTURE, "batch_size": TRAINING_BATCH}
    with tempfile.TemporaryDirectory() as unused:
        (plan,) = TrainingPlan.all_of(TrainConfig(**vars(size), **settings, out=Path(unused)))
        with training_driver(plan) as driver:
            states, take_steps = driver.prepare([training_run(plan, 0)], 1)
    return lambda steps: take_steps(states, 0, steps)


def jitted_step(size: Size) -> Stepper:
    """`jax.jit(step)`, called once for each step as in a user's own loop."""
    import jax

    import beta_darts_jax as bd
    from beta_darts_jax.layers.backend import default_precision

    jax.config.update("jax_default_matmul_precision", default_precision())
    optimizers = bd.weight_optimizer(flood_level=FLOOD_LEVEL), bd.alpha_optimizer()
    init, step = bd.bilevel_search(bd.NasBench201(**vars(size)), *optimizers)
    batch = jax.device_put(_sample_batch(BATCH))
    first, step = init(jax.random.key(0), batch[0]), jax.jit(step)

    def take(steps: int) -> None:
        state = first
        for _ in range(steps):
            state, _ = step(state, batch, batch, STRENGTH)
        jax.block_until_ready(state)

    return take


def pytorch_search(size: Size, variant: str, space: Space) -> Stepper:
    batch, device = _start_pytorch(BATCH)
    import torch
    from torch_baseline import darts_supernet, nasbench201, steps

    module = {"nasbench201": nasbench201, "darts": darts_supernet}[space]
    net = module.Supernet(**vars(size)).to(device)
    alpha = (1e-3 * torch.randn(net.alpha_shape, device=device)).requires_grad_()
    step = steps.make_search_step(net, alpha, variant, STRENGTH, FLOOD_LEVEL)
    return _repeating(lambda: step(batch, batch))


def pytorch_training(size: Size, variant: str) -> Stepper:
    batch, device = _start_pytorch(TRAINING_BATCH)
    from torch_baseline import darts_network, steps

    from beta_darts_jax.genotypes.darts import PUBLISHED

    net = darts_network.Network(PUBLISHED[ARCHITECTURE], **vars(size)).to(device)
    step = steps.make_training_step(net, variant)
    return _repeating(lambda: step(batch))


def _start_pytorch(batch_size: int) -> tuple[tuple[Any, Any], str]:
    """A batch that is ready on the device, so that PyTorch pays nothing for data; the device."""
    from beta_darts_jax.config.home import home

    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(home() / "torchinductor"))
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, as in its convolutions and in ours.
        torch.backends.cudnn.benchmark = True
    images, labels = map(torch.tensor, _sample_batch(batch_size))
    return (images.permute(0, 3, 1, 2).contiguous().to(device), labels.long().to(device)), device


def _repeating(pytorch_step: Callable[[], Any]) -> Stepper:
    def take(steps: int) -> None:
        for _ in range(steps):
            loss = pytorch_step()
        loss.item()

    return take


def _sample_batch(size: int) -> tuple[Any, Any]:
    from beta_darts_jax import load_images

    sample = load_images()
    pixels = sample.images[:size].astype("float32")
    return (pixels - pixels.mean()) / pixels.std(), sample.labels[:size]
