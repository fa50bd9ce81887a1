"""The search step and the training step, which update a network in place.

Three variants: `released` is eager NCHW, and each pass of its search computes all gradients;
`tuned` is channels-last with no unused gradients; `compiled` is `tuned` under `torch.compile`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

AUXILIARY_WEIGHT, CLIP_NORM = 0.4, 5.0

Batch = tuple[Tensor, Tensor]


def make_search_step(
    net: nn.Module, alpha: Tensor, variant: str, strength: float, flood_level: float
) -> Callable[[Batch, Batch], Tensor]:
    """Returns `step(train, valid)`, which updates `alpha` and then `net`."""
    released = variant == "released"
    forward, sgd, weights = forward_of(net, variant), _sgd(net), list(net.parameters())
    adam = torch.optim.Adam([alpha], 3e-4, betas=(0.5, 0.999), weight_decay=1e-3)

    def loss(batch: Batch, mixture: Tensor) -> Tensor:
        images, labels = batch
        return F.cross_entropy(forward(images, mixture), labels)

    def step(train: Batch, valid: Batch) -> Tensor:
        adam.zero_grad()
        net.requires_grad_(released)
        (loss(valid, alpha.softmax(-1)) + strength * alpha.logsumexp(-1).mean()).backward()
        adam.step()

        sgd.zero_grad()
        net.requires_grad_(True)
        mixture = alpha.detach().softmax(-1).requires_grad_(released or net.clips_mixture)
        train_loss = loss(train, mixture)
        ((train_loss - flood_level).abs() + flood_level).backward()
        nn.utils.clip_grad_norm_([*weights, mixture] if net.clips_mixture else weights, CLIP_NORM)
        sgd.step()
        return train_loss.detach()

    return step


def make_training_step(net: nn.Module, variant: str) -> Callable[[Batch], Tensor]:
    forward, sgd, weights = forward_of(net, variant), _sgd(net), list(net.parameters())

    def step(batch: Batch) -> Tensor:
        images, labels = batch
        sgd.zero_grad()
        main, auxiliary = (F.cross_entropy(logits, labels) for logits in forward(images))
        loss = main + AUXILIARY_WEIGHT * auxiliary
        loss.backward()
        nn.utils.clip_grad_norm_(weights, CLIP_NORM)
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


def _sgd(net: nn.Module) -> torch.optim.SGD:
    return torch.optim.SGD(net.parameters(), 0.025, momentum=0.9, weight_decay=3e-4)
