"""A training that has been checked and can start. It needs JAX only to try a user's code."""

import dataclasses
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from beta_darts_jax.config.functions import name_of
from beta_darts_jax.config.shared import SAMPLE, is_imagenet
from beta_darts_jax.config.spaces import SPACES, Space
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.data.sources import is_own, refuse_inside
from beta_darts_jax.data.training_sets import TrainingSets
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.spaces import Architecture
from beta_darts_jax.records.identity import Identity
from beta_darts_jax.records.trainings import TrainingFolder
from beta_darts_jax.runs.architectures import Architectures
from beta_darts_jax.runs.plan import DEFAULT_ROOT

_PROBED_SIDE = 32


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingPlan:
    """That of one genotype."""

    config: TrainConfig
    """Resolved, with the operations that the genotype uses loaded."""
    genotype: Architecture
    origin: Architectures
    sets: TrainingSets
    identity: Identity
    folder: TrainingFolder

    @classmethod
    def all_of(
        cls,
        config: TrainConfig,
        root: Path = DEFAULT_ROOT,
        open_sets: Callable[[TrainConfig, Space], TrainingSets] = TrainingSets.of,
    ) -> list[TrainingPlan]:
        """Raises for every mistake that can be known beforehand, and writes nothing."""
        origin = Architectures.of(config)
        first, searched = next(iter(origin.search_seeds)), origin.searched
        config = searched.handed_to(config) if searched else config
        config = with_network(dataclasses.replace(config, data=config.data or SAMPLE), first)

        sets = open_sets(config, SPACES[first.space])
        if searched:
            searched.check_unseen(config, sets)
        # Only the sets that are known to be photos are mirrored.
        config = config.with_images(
            first.space, sets.shape[0], len(sets.train), sets.preprocessing.flip
        )
        if config.auto_augment:
            sets = sets.with_auto_augment()
        return [cls._of(config, each, origin, sets, root) for each in origin.folder_prefixes]

    @classmethod
    def _of(
        cls,
        config: TrainConfig,
        genotype: Architecture,
        origin: Architectures,
        sets: TrainingSets,
        root: Path,
    ) -> TrainingPlan:
        config, settings = identified_training(config, genotype, sets.train.classes, sets.shape)
        identity = Identity(settings, _data_record(sets))
        name = f"{origin.folder_prefixes[genotype]}-{identity.digest()}"
        path = (config.out or origin.search or root) / name
        if config.out and not origin.search and genotype in origin.search_seeds:
            path = config.out
        if config.out and config.out.is_file():
            raise UserError(f"{config.out} is a file; give a folder as --out.")
        refuse_inside(str(config.data), path, "--out")
        TrainingFolder(path).check(identity)
        return cls(config, genotype, origin, sets, identity, TrainingFolder(path))

    def to_train(self) -> list[int]:
        return [seed for seed in self.config.seeds if not self.folder.run(seed).has_result]


def with_network(config: TrainConfig, genotype: Architecture) -> TrainConfig:
    """With its recipe and its network's sizes. It must name its data."""
    data, space = str(config.data), genotype.space
    config = config.with_recipe(space, is_imagenet(data), is_own(data))
    scale = next(each for each in genotype.scales.values() if each.stem == config.stem)
    return config.with_network(space, scale.channels, scale.layers, len(genotype.operations))


def identified_training(
    config: TrainConfig, genotype: Architecture, classes: int, image_shape: tuple[int, ...]
) -> tuple[TrainConfig, dict[str, Any]]:
    """A resolved config with its operations loaded, and the settings that identify its runs."""
    used = tuple(each for each in config.operations if name_of(each) in genotype.operations)
    config = with_probed_operations(config, genotype, used)
    settings = {"space": genotype.space, "genotype": str(genotype)} | config.settings()
    if SPACES[genotype.space].is_own:
        from beta_darts_jax.runs.probes import network_identity
        from beta_darts_jax.training.model import build_network

        network = build_network(genotype, classes, settings, operations=config.operations)
        settings["network"] = network_identity(network, image_shape)
    return config, settings


def with_probed_operations(
    config: TrainConfig, genotype: Architecture, operations: tuple[Any, ...]
) -> TrainConfig:
    names = [*genotype.standard_operations, *map(name_of, operations)]
    if len(set(names)) < len(names):
        raise UserError(f"Two operations share a name in {', '.join(names)}.")
    if operations:
        from beta_darts_jax.runs.probes import probed_operations

        operations = probed_operations(operations, config.channels or 1, _PROBED_SIDE)
    return dataclasses.replace(config, operations=operations)


def _data_record(sets: TrainingSets) -> dict[str, Any]:
    both = f"{sets.train.fingerprint} {sets.scored.fingerprint}"
    if sets.scored_groups is not None:  # Verdicts rest on them, though not on their numbers.
        _, firsts, places = np.unique(sets.scored_groups, return_index=True, return_inverse=True)
        both += f" {firsts[places].tolist()}"
    return {
        "name": sets.train.name,
        "fingerprint": hashlib.sha256(both.encode()).hexdigest(),
        "train_images": len(sets.train),
        "scored_images": len(sets.scored),
        "image_shape": sets.shape,
        "classes": sets.train.classes,
        "class_names": sets.train.class_names,
        "preprocessing": dataclasses.asdict(sets.preprocessing),
    }
