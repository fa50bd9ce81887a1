"""Every choice that depends on the backend: the layers' form, precision and batching of runs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

from beta_darts_jax.config.search import Form, Precision

Function = TypeVar("Function", bound=Callable[..., Any])


def default_form() -> Form:
    return "tuned" if jax.default_backend() == "cpu" else "plain"


def default_precision() -> Precision:
    """TF32 on GPUs, as in PyTorch's convolutions. A TPU would otherwise round to bfloat16."""
    return "tensorfloat32" if jax.default_backend() == "gpu" else "float32"


def runs_take_turns() -> bool:
    """Whether batched runs are computed one after another.

    On a CPU one run fills the cores, and batching kernels makes slow grouped convolutions.
    """
    return jax.default_backend() == "cpu"


def with_run_batching(function: Function) -> Function:
    """Gives `function` this backend's rule for `jax.vmap`. Its results do not change."""
    function = cast(Function, jax.jit(function))  # The rule calls it again; trace it only once.
    return jax.custom_batching.sequential_vmap(function) if runs_take_turns() else function
