"""The settings that searching and training have in common."""

import dataclasses
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from beta_darts_jax.config.checks import (
    SEED,
    Count,
    NotNegative,
    OneOf,
    Range,
    as_tuple,
    check_fields,
)
from beta_darts_jax.config.functions import Function, Probed, check_function, name_of
from beta_darts_jax.errors import UserError

Form = Literal["plain", "tuned"]
Precision = Literal["float32", "tensorfloat32"]
Official = Literal["cifar10", "cifar100", "imagenet16-120"]

STEM_STRIDES = OneOf((1, 2, 4, 8, 16, 32))
SAMPLE, IMAGENET = "cifar10-sample", "imagenet"
EXECUTION = (
    *("seeds", "out", "data_dir", "form", "precision", "remat"),
    *("max_parallel", "checkpoint_seconds", "deterministic", "devices"),
    *("distributed", "coordinator", "hosts", "host_index"),
    *("data_like", "test_share"),
)
"""The fields that are no part of a run's identity, or only through the data's fingerprint."""


def is_imagenet(source: str) -> bool:
    return source == IMAGENET or source.startswith("tfds:imagenet2012")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig:
    seeds: tuple[int, ...] = (0,)
    """One run for each. More seeds extend an existing folder."""
    out: Path | None = None
    """The folder to write to. Unset: one that is named by the settings and data."""
    data_dir: Path | None = None
    """The folder or archive that holds the data set, or the folder to download it to."""
    data_like: Official | None = None
    """Take your own images for a part of this official set: with its normalisation, flips, split
    and recipes."""
    test_share: Annotated[float, Range(float, 0, 0.9)] | None = None
    """Of your own images, the share to hold out if they have no test split. Unset: 0.2."""
    stem_stride: Annotated[int, STEM_STRIDES] | None = None
    """In the cell spaces, strided convolutions first divide the side by this power of two. Unset:
    the least that leaves 48 pixels or fewer."""
    operations: tuple[Function, ...] = ()
    """Your own operations, each as FILE.py:NAME, besides the space's."""
    micro_batch_size: Annotated[int, Range(int, 0, 65_536)] | None = None
    """Take each batch in parts of this size, each with its own batch statistics, and add up their
    gradients. Unset: 64 for mobilenet, or else 0, the whole batch at once."""
    mixed_precision: bool = False
    """Activations in bfloat16; weights, optimisers and statistics stay in float32."""
    remat: bool | None = None
    """Compute each cell again in the backward pass, to save memory. Unset: if it is needed."""
    form: Form | None = None
    """How the layers are computed. Unset: tuned on a CPU, plain elsewhere."""
    precision: Precision | None = None
    """Of matrix products in float32. Unset: tensorfloat32 on a GPU, float32 elsewhere."""
    max_parallel: Count | None = None
    """The most seeds to run together. Unset: one on a CPU, elsewhere as many as memory allows."""
    checkpoint_seconds: NotNegative = 60.0
    """The time between checkpoints."""
    deterministic: bool = False
    """On a GPU, use only kernels that give the same bits each time. They are slower."""
    devices: Count | None = None
    """The most devices to use. Unset: all of them."""
    distributed: bool = False
    """Join the other hosts that run this command, as Slurm, MPI or a TPU slice names them."""
    coordinator: str | None = None
    """Or name them yourself: the first host's ADDRESS:PORT."""
    hosts: Count | None = None
    """With a coordinator, how many processes run this command."""
    host_index: Annotated[int, Range(int, 0, 65_535)] | None = None
    """With a coordinator, which of them this is, from 0."""

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check(self) -> None:
        check_fields(self)
        for name in ("data_dir", "out"):
            if getattr(self, name) is not None:
                self._set(name, Path(getattr(self, name)).expanduser())

        if isinstance(data := vars(self)["data"], os.PathLike):
            self._set("data", os.fspath(data))
        elif not isinstance(data, str | None):
            raise UserError(
                f"data is a {type(data).__name__}; give a name or a path, such as `from_arrays` "
                "returns."
            )

        if self.micro_batch_size == 1:
            raise UserError("micro_batch_size is 1, but batch statistics need at least 2 images.")

        self._check_hosts()

        seeds = tuple(SEED.check("a seed", s) for s in as_tuple(self.seeds))
        self._set("seeds", seeds)
        if not seeds or len(set(seeds)) < len(seeds):
            raise UserError(f"seeds is {list(seeds)}; give at least one seed, and each only once.")

        self._set("operations", as_tuple(self.operations))
        for operation in self.operations:
            check_function("an operation", operation)
            if not re.fullmatch(r"\w+", name_of(operation)):
                raise UserError(
                    f"An operation is called {name_of(operation)!r}, which cannot stand in a "
                    "genotype; define it with `def`."
                )

    def _check_hosts(self) -> None:
        named = self.coordinator, self.hosts, self.host_index
        if named == (None, None, None):
            return
        if self.coordinator is None or self.hosts is None or self.host_index is None:
            raise UserError("coordinator, hosts and host_index belong together; give all or none.")
        if not re.fullmatch(r"\S+:\d{1,5}", str(self.coordinator)):
            raise UserError(f"coordinator is {self.coordinator!r}; give it as ADDRESS:PORT.")
        if self.host_index >= self.hosts:
            raise UserError(
                f"host_index is {self.host_index}, but {self.hosts} hosts count from 0 to "
                f"{self.hosts - 1}."
            )

    def _settings(self, ignored: Collection[str], off: Mapping[str, Any]) -> dict[str, Any]:
        """The fields as JSON values, but for `ignored` and those at their value in `off`."""
        settings = {
            name: _identify(value)
            for name, value in vars(self).items()
            if name not in ignored and value != off.get(name)
        }
        if self.operations:
            named = zip(map(name_of, self.operations), settings["operations"], strict=True)
            settings["operations"] = list(map(" = ".join, named))
        return settings


def _identify(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_identify, value))
    return value.identity if isinstance(value, Probed) else value
