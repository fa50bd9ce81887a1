"""A search that has been checked and can start. It needs JAX only to try a user's code."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from beta_darts_jax.config.resolving import with_defaults
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.data.search_sets import SearchSet
from beta_darts_jax.data.sources import is_own, refuse_inside
from beta_darts_jax.data.splits import ProxySplit, proxy_split
from beta_darts_jax.errors import UserError
from beta_darts_jax.records.folders import RunFolder, SearchFolder
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.records.results import RunResult, Status

DEFAULT_ROOT = Path("runs")


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    config: SearchConfig
    """Resolved, with its functions loaded."""
    label: str
    """Of the search, whatever derivation follows it."""
    images: SearchSet
    split: ProxySplit
    identity: Identity
    folder: SearchFolder

    @classmethod
    def of(
        cls,
        config: SearchConfig,
        root: Path = DEFAULT_ROOT,
        open_images: Callable[..., SearchSet] = SearchSet.open,
    ) -> Plan:
        """Raises for every mistake that can be known beforehand, and writes nothing."""
        label = dataclasses.replace(config, derivation="argmax").label()
        source = config.data, config.data_dir, config.side, config.space
        # An official set is divided later, so searches with any shares can have one copy.
        shares = [with_defaults(vars(config))["weight_share"]] * is_own(config.data)
        images = open_images(*source, config.data_like, config.test_share, *shares)
        if is_own(config.data):
            config = dataclasses.replace(config, data=images.name)
        side = min(images.shape[:2])
        config = config.resolved(
            images.fraction, images.chance_loss, images.classes, side, images.count
        )
        if not images.in_memory:
            _check_streamable(config)
        split = proxy_split(
            images, config.data_fraction or images.fraction, config.weight_share or 1
        )
        config, settings = identified(config, images.classes, images.shape)
        identity = Identity(settings, _data_record(images, split))
        folder = SearchFolder(config.out or root / f"{config.space}-{identity.digest()}")
        refuse_inside(config.data, folder.path, "--out")
        folder.check(identity)
        return cls(config, label, images, split, identity, folder)

    @property
    def runs(self) -> dict[int, RunFolder]:
        return {seed: self.folder.run(seed) for seed in self.config.seeds}

    @property
    def projection(self) -> int | None:
        """DARTS+PT's tuning epochs, if that is the derivation."""
        return self.config.tuning_epochs if self.config.derivation == "perturbation" else None

    def to_search(self) -> list[int]:
        return [seed for seed, run in self.runs.items() if not run.has_result]

    def to_project(self) -> list[int]:
        """The seeds whose search found a cell that DARTS+PT has yet to replace."""
        return [
            seed
            for seed, run in self.runs.items()
            if self.projection
            and run.has_result
            and not run.projection(self.projection).has_result
            and run.read().status != Status.DIVERGED
        ]

    @property
    def is_done(self) -> bool:
        return not self.to_search() and not self.to_project()

    def read(self) -> tuple[RunResult, ...]:
        return tuple(run.read(self.projection) for run in self.runs.values())


def identified(
    config: SearchConfig, classes: int, image_shape: tuple[int, ...]
) -> tuple[SearchConfig, dict[str, Any]]:
    """A resolved config with its functions loaded, and the settings that identify its runs."""
    is_own_space = SPACES[config.space].is_own
    if not (is_own_space or config.own_functions or config.operations):
        return config, config.settings()
    from beta_darts_jax.runs.probes import supernet_identity, with_probed_functions

    config = with_probed_functions(config, classes, image_shape)
    own = {"supernet": supernet_identity(config, classes, image_shape)} if is_own_space else {}
    return config, config.settings() | own


def _check_streamable(config: SearchConfig) -> None:
    passes_over_pool = {
        "CNAS": bool(config.curriculum),
        "DARTS+PT": config.derivation == "perturbation",
        "The diagnostic accuracy": "accuracy" in config.diagnostics,
    }
    for name in filter(passes_over_pool.get, passes_over_pool):
        raise UserError(
            f"{name} needs the images in memory, but those of {config.data} are streamed; "
            "drop it, or choose other data or a lower --image-size."
        )


def _data_record(images: SearchSet, split: ProxySplit) -> dict[str, Any]:
    return {
        "name": images.name,
        "fingerprint": images.fingerprint,
        "shape": (images.count, *images.shape),
        "classes": images.classes,
        "class_names": images.catalogue.class_names,
        "split_fingerprint": images.split_fingerprint,
        "weight_images": split.weight_images,
        "alpha_images": split.alpha_images,
        "preprocessing": dataclasses.asdict(images.preprocessing),
    }
