"""The steps of search and training, which update a network in place.

Three variants: `released` is eager NCHW, and each pass of its search computes all gradients;
`tuned` is channels-last with no unused gradients; `compiled` is `tuned` under `torch.compile`.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

AUXILIARY_WEIGHT = 0.4

Batch = tuple[Tensor, Tensor]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How the weights are trained."""

    rate: float = 0.025
    weight_decay: float = 3e-4
    nesterov: bool = False
    clip_norm: float | None = 5.0
    label_smoothing: float = 0.0

    def sgd(self, net: nn.Module) -> torch.optim.SGD:
        """Its `zero_grad` sets gradients to None, and it passes over weights that have none."""
        settings = {"weight_decay": self.weight_decay, "nesterov": self.nesterov}
        return torch.optim.SGD(net.parameters(), self.rate, momentum=0.9, **settings)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)

    def clip(self, tensors: Iterable[Tensor]) -> None:
        if self.clip_norm:
            nn.utils.clip_grad_norm_(tensors, self.clip_norm)


DARTS = Recipe()
PROXYLESS = Recipe(weight_decay=4e-5, nesterov=True, clip_norm=None, label_smoothing=0.1)
CNAS = Recipe(rate=0.1, nesterov=True, clip_norm=None)


def make_search_step(
    net: nn.Module,
    alpha: Tensor,
    variant: str,
    strength: float,
    flood_level: float,
    recipe: Recipe = DARTS,
) -> Callable[[Batch, Batch], Tensor]:
    """Returns `step(train, valid)`, which updates `alpha` and then `net`."""
    released = variant == "released"
    forward, sgd, weights = forward_of(net, variant), recipe.sgd(net), list(net.parameters())
    adam = torch.optim.Adam([alpha], 3e-4, betas=(0.5, 0.999), weight_decay=1e-3)

    def step(train: Batch, valid: Batch) -> Tensor:
        adam.zero_grad()
        net.requires_grad_(released)
        (images, labels), padded = valid, alpha + net.alpha_padding
        valid_loss = F.cross_entropy(forward(images, padded.softmax(-1)), labels)
        (valid_loss + strength * padded.logsumexp(-1).mean()).backward()
        adam.step()

        sgd.zero_grad()
        net.requires_grad_(True)
        (images, labels), padded = train, alpha.detach() + net.alpha_padding
        mixture = padded.softmax(-1).requires_grad_(released or net.clips_mixture)
        train_loss = recipe.loss(forward(images, mixture), labels)
        ((train_loss - flood_level).abs() + flood_level).backward()
        recipe.clip([*weights, mixture] if net.clips_mixture else weights)
        sgd.step()
        return train_loss.detach()

    return step


def make_sampled_step(net: nn.Module, variant: str) -> Callable[[Batch, Any], Tensor]:
    """Returns CNAS's weight step, `step(batch, sample)`. Idle operations cost it nothing."""
    forward, sgd = forward_of(net, variant), CNAS.sgd(net)

    def step(batch: Batch, sample: Any) -> Tensor:
        images, labels = batch
        sgd.zero_grad()
        loss = CNAS.loss(forward(images, sample), labels)
        loss.backward()
        sgd.step()
        return loss.detach()

    return step


def make_training_step(net: nn.Module, variant: str) -> Callable[[Batch], Tensor]:
    forward, sgd, weights = forward_of(net, variant), DARTS.sgd(net), list(net.parameters())

    def step(batch: Batch) -> Tensor:
        images, labels = batch
        sgd.zero_grad()
        main, auxiliary = (F.cross_entropy(logits, labels) for logits in forward(images))
        loss = main + AUXILIARY_WEIGHT * auxiliary
        loss.backward()
        DARTS.clip(weights)
        sgd.step()
        return loss.detach()

    return step


def forward_of(net: nn.Module, variant: str) -> Callable[..., Any]:
    """Lays `net` out for the variant, and returns a function that runs it on NCHW images."""
    layout = torch.contiguous_format if variant == "released" else torch.channels_last
    run = net.to(memory_format=layout)
    if variant == "compiled":
        mode = "reduce-overhead" if next(net.parameters()).is_cuda else None  # CUDA graphs
        run = torch.compile(net, mode=mode, dynamic=False)
    return lambda images, *rest: run(images.contiguous(memory_format=layout), *rest)
