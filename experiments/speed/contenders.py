"""The programs under test. Each imports its framework only in the process that runs it."""

import dataclasses
import importlib
import os
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from racing import Stepper

BATCH, STRENGTH, FLOOD_LEVEL = 64, 25.0, 1.0
TRAINING_BATCH, ARCHITECTURE = 96, "DARTS_V2"
CNAS_BATCH = 96
_LIKE_PYTORCH = {"devices": 1, "stem_stride": 1}

Space = Literal["nasbench201", "darts", "nasbench1shot1-3", "mobilenet"]


@dataclasses.dataclass(frozen=True)
class Workload:
    """What both sides run in a space. Ours pads an epoch's last batch, so pays for a full one."""

    baseline: str
    """The module of `torch_baseline`."""
    recipe: str = "DARTS"
    """The name of one in `torch_baseline.steps`."""
    batch_size: int = BATCH
    image_size: int | None = None


WORKLOADS = {
    "nasbench201": Workload("nasbench201"),
    "darts": Workload("darts_supernet"),
    "nasbench1shot1-3": Workload("nasbench1shot1", batch_size=96),
    "mobilenet": Workload("mobilenet", "PROXYLESS", batch_size=16, image_size=224),
}


@dataclasses.dataclass(frozen=True)
class Size:
    channels: int
    layers: int
    batch_size: int | None = None
    image_size: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split("x")))

    @property
    def network(self) -> dict[str, int]:
        return {"channels": self.channels, "layers": self.layers}

    def images(self, batch_size: int, image_size: int | None = None) -> dict[str, Any]:
        """The arguments stand in for what this leaves open."""
        return {
            "batch_size": self.batch_size or batch_size,
            "image_size": self.image_size or image_size,
        }

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in vars(self).items() if value)


def search_command(
    size: Size, seeds: int = 1, space: Space = "nasbench201", **settings: Any
) -> Stepper:
    """What `beta-darts search` runs, with its sampling, augmentation and bookkeeping."""
    from beta_darts_jax import SearchConfig
    from beta_darts_jax.runs.plan import Plan
    from beta_darts_jax.runs.searching import search_driver, search_program, search_run

    workload = WORKLOADS[space]
    usual = {"method": "beta-darts++", "epochs": 1000, "frozen_share": 0} | _LIKE_PYTORCH
    usual |= size.images(workload.batch_size, workload.image_size)
    with tempfile.TemporaryDirectory() as unused:
        config = SearchConfig(
            **size.network, **usual | settings, space=space, seeds=range(seeds), out=Path(unused)
        )
        plan = Plan.of(config)
        with search_driver(search_program(plan), plan) as driver:
            states, take_steps = driver.prepare([search_run(plan, s) for s in config.seeds], seeds)
    return _from_the_start(states, take_steps)


def weight_steps(size: Size, method: str, **settings: Any) -> Stepper:
    """The steps that train w alone, at the start of a search in the DARTS space."""
    settings |= size.images(CNAS_BATCH) | {"frozen_share": 0.9}
    return search_command(size, space="darts", method=method, **settings)


def train_command(size: Size, **settings: Any) -> Stepper:
    """What `beta-darts train` runs, with its augmentation and bookkeeping."""
    from beta_darts_jax import TrainConfig
    from beta_darts_jax.runs.training import training_driver, training_run
    from beta_darts_jax.runs.training_plan import TrainingPlan

    settings |= size.images(TRAINING_BATCH) | {"architecture": ARCHITECTURE} | _LIKE_PYTORCH
    with tempfile.TemporaryDirectory() as unused:
        (plan,) = TrainingPlan.all_of(TrainConfig(**size.network, **settings, out=Path(unused)))
        with training_driver(plan) as driver:
            states, take_steps = driver.prepare([training_run(plan, 0)], 1)
    return _from_the_start(states, take_steps)


def jitted_step(size: Size) -> Stepper:
    """`jax.jit(step)`, called once for each step as in a user's own loop."""
    import jax

    import beta_darts_jax as bd
    from beta_darts_jax.layers.backend import default_precision

    jax.config.update("jax_default_matmul_precision", default_precision())
    optimizers = bd.weight_optimizer(flood_level=FLOOD_LEVEL), bd.alpha_optimizer()
    init, step = bd.bilevel_search(bd.NasBench201(**size.network), *optimizers)
    batch = jax.device_put(_sample_batch(**size.images(BATCH)))
    first, step = init(jax.random.key(0), batch[0]), jax.jit(step)

    def take(steps: int) -> None:
        state = first
        for _ in range(steps):
            state, _ = step(state, batch, batch, STRENGTH)
        jax.block_until_ready(state)

    return take


def pytorch_search(size: Size, variant: str, space: Space) -> Stepper:
    workload = WORKLOADS[space]
    batch, device = _start_pytorch(**size.images(workload.batch_size, workload.image_size))
    import torch
    from torch_baseline import steps

    module = importlib.import_module(f"torch_baseline.{workload.baseline}")
    net = module.Supernet(**size.network).to(device)
    alpha = (1e-3 * torch.randn(net.alpha_shape, device=device)).requires_grad_()
    recipe = getattr(steps, workload.recipe)
    step = steps.make_search_step(net, alpha, variant, STRENGTH, FLOOD_LEVEL, recipe)
    return _repeating(lambda _: step(batch, batch))


def pytorch_sampled(size: Size, variant: str) -> Stepper:
    """As with ours, a step's number decides its sample, so that each block does the same work."""
    batch, device = _start_pytorch(**size.images(CNAS_BATCH))
    from torch_baseline import darts_sampled, steps

    step = steps.make_sampled_step(darts_sampled.Supernet(**size.network).to(device), variant)
    return _repeating(lambda index: step(batch, darts_sampled.draw(random.Random(index))))


def pytorch_training(size: Size, variant: str) -> Stepper:
    batch, device = _start_pytorch(**size.images(TRAINING_BATCH))
    from torch_baseline import darts_network, steps

    from beta_darts_jax.genotypes.darts import PUBLISHED

    net = darts_network.Network(PUBLISHED[ARCHITECTURE], **size.network).to(device)
    step = steps.make_training_step(net, variant)
    return _repeating(lambda _: step(batch))


def _from_the_start(states: Any, take_steps: Callable[..., Any]) -> Stepper:
    import jax

    return lambda steps: take_steps(jax.device_put(states, may_alias=False), 0, steps)


def _start_pytorch(batch_size: int, image_size: int | None = None) -> tuple[tuple[Any, Any], str]:
    """A batch that is ready on the device, so that PyTorch pays nothing for data; the device."""
    from beta_darts_jax.config.home import home

    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(home() / "torchinductor"))
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, as in its convolutions and in ours.
        torch.backends.cudnn.benchmark = True
    images, labels = map(torch.tensor, _sample_batch(batch_size, image_size))
    return (images.permute(0, 3, 1, 2).contiguous().to(device), labels.long().to(device)), device


def _repeating(pytorch_step: Callable[[int], Any]) -> Stepper:
    def take(steps: int) -> None:
        for index in range(steps):
            loss = pytorch_step(index)
        loss.item()

    return take


def _sample_batch(batch_size: int, image_size: int | None = None) -> tuple[Any, Any]:
    from beta_darts_jax import load_images

    sample = load_images(image_size=image_size)
    pixels = sample.images[:batch_size].astype("float32")
    return (pixels - pixels.mean()) / pixels.std(), sample.labels[:batch_size]
