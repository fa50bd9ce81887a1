"""The folder that all tables' runs share."""

import collections
import functools
from pathlib import Path

from beta_darts_jax.api.searches import shared_images
from beta_darts_jax.api.trainings import shared_sets
from beta_darts_jax.benchmarks.spaces import load_table
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.errors import UserError
from beta_darts_jax.records.folders import SearchFolder, SeedFolder
from beta_darts_jax.records.trainings import TrainingFolder
from beta_darts_jax.reports.trained import TrainedGenotype
from beta_darts_jax.reproduction.columns import SEARCH, Outcome
from beta_darts_jax.reproduction.lines import Line
from beta_darts_jax.runs.foreseen import Foreseen, key_of
from beta_darts_jax.runs.plan import Plan
from beta_darts_jax.runs.training_plan import TrainingPlan


class Store:
    """A run's place follows from its settings and data. Reading it needs no data set."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise UserError(f"{root} is a file; give a folder as --out.")
        self.root, self.benchmark = root, functools.cache(load_table)
        self._open_images, self._open_sets = shared_images(), shared_sets()
        self._folders = collections.defaultdict[str, list[Path]](list)
        for folder, run in {p.parents[1]: p.parent for p in root.glob("*/seed-*/run.json")}.items():
            if folder.name.endswith((identity := SeedFolder(run).identity()).digest()):
                self._folders[key_of(identity)].append(folder)

    def place(self, config: SearchConfig | TrainConfig) -> Path:
        """Opens the data and checks the config. From now on its runs are read from there."""
        key = Foreseen.of(config).key
        plan: Plan | TrainingPlan
        if isinstance(config, SearchConfig):
            plan = Plan.of(config, self.root, self._open_images)
        else:
            (plan,) = TrainingPlan.all_of(config, self.root, self._open_sets)
        self._folders[key] = [plan.folder.path]
        return plan.folder.path

    def outcome(self, line: Line, seed: int) -> Outcome:
        genotype, search, trained, folders = line.row.genotype, None, {}, dict[str, SeedFolder]()
        if line.search and (path := self._ended(line.search, seed)):
            folders[SEARCH] = run = SearchFolder(path).run(seed)
            genotype = (search := run.read()).genotype
        for data in line.trained_on if genotype else ():
            if path := self._ended(line.training(data, genotype, seed), seed):
                trained[data] = TrainedGenotype.read(TrainingFolder(path), [seed])
                folders[data] = TrainingFolder(path).run(seed)
        is_whole = len(trained) == len(line.trained_on) if genotype else bool(search)
        benchmark = self.benchmark(line.table.space)
        return Outcome(seed, genotype, search, benchmark, trained, folders, is_whole)

    def outcomes(self, line: Line) -> list[Outcome]:
        """Of the seeds that have anything to show."""
        if line.row.counted:
            return [Outcome(None, counted=line.row.counted)]
        return [each for seed in line.shown_seeds if (each := self.outcome(line, seed)).folders]

    def share_left(self, config: SearchConfig | TrainConfig, seed: int) -> float:
        """Of the epochs of a run that has not ended, those after its last checkpoint."""
        path = self._place_of(config)
        done = SearchFolder(path).run(seed).saved_epochs if path else 0
        return 1 - done / Foreseen.of(config).config.epochs

    def _ended(self, config: SearchConfig | TrainConfig, seed: int) -> Path | None:
        path = self._place_of(config)
        return path if path and SearchFolder(path).run(seed).has_result else None

    def _place_of(self, config: SearchConfig | TrainConfig) -> Path | None:
        found = self._folders[Foreseen.of(config).key]
        if len(found) > 1:
            raise UserError(
                f"{found[0]} and {found[1]} hold equal settings on different copies of "
                f"{config.data}; move the wrong one away."
            )
        return next(iter(found), None)
