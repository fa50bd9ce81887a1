"""Tries a user's code on fixed inputs: to refuse faulty code early, and to identify it."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from beta_darts_jax.config.functions import Probed, first_line, load_function, name_of
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.errors import UserError
from beta_darts_jax.runs import trials
from beta_darts_jax.spaces.network import Network

_DIGITS = 8  # Far fewer than float64 has, so that other processors and versions agree.


@contextlib.contextmanager
def _fixed_conditions() -> Iterator[None]:
    with (
        jax.default_device(jax.devices("cpu")[0]),
        jax.enable_x64(True),
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
    ):
        yield


def probed_operations(operations: Iterable[Any], channels: int, side: int) -> tuple[Probed, ...]:
    with _fixed_conditions():
        return tuple(
            _probe("operation", each, trials.try_operation, channels, side) for each in operations
        )


def with_probed_functions(
    config: SearchConfig, classes: int, image_shape: tuple[int, ...]
) -> SearchConfig:
    """A resolved config with each of the user's functions loaded, checked and fingerprinted."""
    width = (config.channels or 1) // (config.channel_groups or 1)
    operations = probed_operations(config.operations, width, image_shape[0])
    with _fixed_conditions():
        config = dataclasses.replace(config, operations=operations)
        supernet = SPACES[config.space].load("supernet").of(config, classes, "plain")
        for group in supernet.choices:
            if len(set(group.options)) < len(group.options):
                raise UserError(f"Two operations share a name in {', '.join(group.options)}.")
        attempts: dict[str, Callable[..., Any]] = {
            "regularizer": trials.try_regularizer,
            "weight_loss": functools.partial(trials.try_loss, image_shape=image_shape),
            "relaxation": trials.try_relaxation,
            "perturbation": trials.try_perturbation,
            "hypergradient": trials.try_hypergradient,
        }
        changes: dict[str, Any] = {
            slot: _probe(slot, function, attempts[slot], supernet)
            for slot, function in config.own_functions.items()
        }
    return dataclasses.replace(config, **changes)


def supernet_identity(config: SearchConfig, classes: int, image_shape: tuple[int, ...]) -> str:
    """That of a user's space, for a config from `with_probed_functions`."""
    space, exact = SPACES[config.space], dataclasses.replace(config, mixed_precision=False)

    def attempt(kind: Any) -> Iterable[Any]:
        supernet = kind.of(exact, classes, "plain")
        return trials.try_supernet(supernet, space.load("genotype"), image_shape)

    with _fixed_conditions():
        return _probe("supernet", space.load("supernet"), attempt).identity


def network_identity(network: Network, image_shape: tuple[int, ...]) -> str:
    exact = network.clone(form="plain", mixed_precision=False)
    with _fixed_conditions():
        return _probe(
            "network", type(exact), lambda _: trials.try_network(exact, image_shape)
        ).identity


def _probe(role: str, reference: Any, attempt: Callable[..., Any], *arguments: Any) -> Probed:
    function = load_function(reference)
    subject = f"The {role} {name_of(function)}"
    try:
        numbers = trials.summary(jax.tree.leaves(list(attempt(function, *arguments))))
    except trials.Fault as fault:
        raise UserError(f"{subject} {fault}.") from None
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{subject} fails under jax.jit or jax.grad: {first_line(error)}."
        ) from error
    if not np.isfinite(numbers).all():
        raise UserError(f"{subject} has a value or gradient that is not finite on a trial input.")
    text = " ".join(f"{number + 0.0:.{_DIGITS - 1}e}" for number in numbers.round(10))
    return Probed(function, hashlib.sha256(text.encode()).hexdigest()[:12])
