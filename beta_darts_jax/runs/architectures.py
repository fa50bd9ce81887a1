"""Which genotypes a training is asked for: a given one, or those that a search found."""

import dataclasses
import os
import re
from pathlib import Path

from beta_darts_jax.config.checks import registered
from beta_darts_jax.config.functions import name_of
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.config.train import RANDOM_CELLS, TrainConfig, check_trainable
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.baselines import baselines_for, has_baselines
from beta_darts_jax.genotypes.spaces import Architecture, parse_genotype
from beta_darts_jax.records.folders import RunFolder, SearchFolder
from beta_darts_jax.records.results import RunResult, Status
from beta_darts_jax.runs.searched_data import SearchedData


@dataclasses.dataclass(frozen=True)
class Architectures:
    search_seeds: dict[Architecture, tuple[int, ...]]
    """The seeds that found each genotype; none for one that was given."""
    search: Path | None = None
    searched: SearchedData | None = None
    diverged: tuple[int, ...] = ()
    """The search's seeds that found none."""
    baselines: dict[str, Architecture] = dataclasses.field(default_factory=dict)

    @property
    def folder_prefixes(self) -> dict[Architecture, str]:
        """For each genotype to train. A baseline that was also found is trained once."""
        others = {each: f"baseline-{name}" for name, each in self.baselines.items()}
        found = dict.fromkeys(self.search_seeds, "train")
        return found | {each: name for each, name in others.items() if each not in found}

    @classmethod
    def of(cls, config: TrainConfig) -> Architectures:
        named = cls._named(config)
        if not config.baselines:
            return named
        count = RANDOM_CELLS if config.random_cells is None else config.random_cells
        like = next(iter(named.search_seeds))
        if not has_baselines(type(like)):
            raise UserError(
                f"The genotypes of {like.space} lack all_3x3, resnet_like or drawn; add those "
                "methods, or drop --baselines."
            )
        return dataclasses.replace(named, baselines=baselines_for(like, count))

    @classmethod
    def _named(cls, config: TrainConfig) -> Architectures:
        own = [name_of(each) for each in config.operations]
        path = Path(os.path.expanduser(config.architecture))  # noqa: PTH111  It takes any text.
        is_folder = bool(config.architecture) and path.is_dir()
        if not (folders := is_folder and SearchFolder(path).runs()):
            return cls({_given(config, own, is_folder): ()})
        check_trainable(registered("space", folders[0].identity().settings["space"], SPACES))
        runs, found = [_ended(each, config) for each in folders], dict[Architecture, list[int]]()
        for run in (run for run in runs if run.genotype):
            genotype = parse_genotype(str(run.genotype), run.space, run.choices[0].options)
            if missing := set(genotype.operations) - {*genotype.standard_operations, *own}:
                name = min(missing)
                raise UserError(
                    f"Seed {run.seed} chose your {name}; add --operations FILE.py:{name}"
                )
            found.setdefault(genotype, []).append(run.seed)
        if not found:
            raise UserError(f"Every run in {path} diverged, so there is no cell to train.")
        return cls(
            {genotype: tuple(seeds) for genotype, seeds in found.items()},
            path,
            SearchedData.of(folders[0]),
            tuple(run.seed for run in runs if not run.genotype),
        )


def _given(config: TrainConfig, own: list[str], is_folder: bool) -> Architecture:
    """A name stays one beside a folder of that name, which may be this training's own."""
    try:
        genotype = parse_genotype(config.architecture, operations=own)
    except UserError:
        if is_folder or _is_missing_path(config.architecture):
            raise UserError(
                f"{config.architecture:.200} holds no search or genotype. Give the --out of a "
                "search or, in a comparison, one of the folders inside it."
            ) from None
        raise
    check_trainable(genotype.space)
    if config.derivation:
        raise UserError("derivation chooses among a search's cells; drop it.")
    return genotype


def _is_missing_path(text: str) -> bool:
    return bool(re.fullmatch(r"[^|(\[]{0,250}/[^|(\[/]{0,250}", text)) and not Path(text).is_file()


def _ended(folder: RunFolder, config: TrainConfig) -> RunResult:
    tunings = folder.projections()
    if any(folder.path.glob("projection-*")) and not config.derivation:
        raise UserError(
            f"{folder.path} has two cells; choose with --derivation argmax, or perturbation for "
            "that of DARTS+PT."
        )
    run = folder.read(max(tunings, default=0) if config.derivation == "perturbation" else None)
    if run.status == Status.RUNNING:
        how = " with --derivation perturbation" * bool(run.projection)
        raise UserError(f"{folder.path} has not ended with that cell; run its `search` again{how}.")
    return run
