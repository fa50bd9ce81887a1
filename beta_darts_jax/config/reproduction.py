"""The options of a script that reruns a paper's tables."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tyro

from beta_darts_jax.config.checks import as_tuple
from beta_darts_jax.config.functions import Function
from beta_darts_jax.config.shared import EXECUTION, Official, RunConfig, is_imagenet
from beta_darts_jax.errors import UserError

_DEPARTURES = "micro_batch_size", "mixed_precision"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReproductionConfig(RunConfig):
    """What to run of a script's tables. Unset: all of it, at the paper's settings."""

    plan: tyro.conf.FlagCreatePairsOff[bool] = False
    """List the runs, with the time and memory that they take here, and start none."""
    smoke: tyro.conf.FlagCreatePairsOff[bool] = False
    """Run the same code at a tiny size on the bundled images. Its figures mean nothing."""
    collect: tyro.conf.FlagCreatePairsOff[bool] = False
    """Write the tables from the runs that have ended, and start none."""
    tables: tuple[str, ...] = ()
    """Of a script that has several, run only these."""
    rows: tuple[str, ...] = ()
    """Run only these rows, by the names that the table prints."""
    methods: tuple[str, ...] = ()
    """Run only these methods."""
    seeds: tuple[int, ...] = ()
    """Run these. The tables have them and the script's own."""
    out: Path | None = None
    """The folder that holds the runs of all scripts, and their tables. Unset: runs."""
    data_dir: Path | None = None
    """The folder that holds the data sets, or that they are downloaded to."""
    imagenet_dir: Path | None = None
    """The one with ImageNet's train/ and val/. Unset: data_dir."""
    allow_gaps: tyro.conf.FlagCreatePairsOff[bool] = False
    """Run although a benchmark is not wholly imported. The cells that it lacks stay empty."""

    data_like: Official | None = dataclasses.field(default=None, init=False)
    test_share: float | None = dataclasses.field(default=None, init=False)
    stem_stride: int | None = dataclasses.field(default=None, init=False)
    operations: tuple[Function, ...] = dataclasses.field(default=(), init=False)

    def __post_init__(self) -> None:
        for name in ("tables", "rows", "methods", "seeds"):
            self._set(name, as_tuple(getattr(self, name)))
        if self.plan and self.collect:
            raise UserError("plan lists the runs, and collect writes the tables; drop one.")

    @property
    def departures(self) -> dict[str, Any]:
        """The given options that make the runs differ from the paper's."""
        given = {name: getattr(self, name) for name in _DEPARTURES}
        return {name: value for name, value in given.items() if value != getattr(RunConfig, name)}

    def for_run(self, own: Mapping[str, Any], data: str, seeds: tuple[int, ...]) -> dict[str, Any]:
        """The fields of a run whose table and row give `own`. Those win, but over `departures`."""
        folder = (is_imagenet(data) and self.imagenet_dir) or self.data_dir
        options = {name: getattr(self, name) for name in EXECUTION} | {"data_dir": folder}
        fixed = {"data": data, "seeds": seeds, "out": None}
        return {**options, **own, **self.departures, **fixed} | (
            {"data_dir": None} if self.smoke else {}
        )
