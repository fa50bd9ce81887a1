"""Finds the trained model that a folder stands for, and loads it. No score has a say in that."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from beta_darts_jax.config.checks import SEED, as_tuple
from beta_darts_jax.config.functions import Function, check_function, name_of
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note
from beta_darts_jax.records.folders import SearchFolder
from beta_darts_jax.records.results import Status
from beta_darts_jax.records.trainings import (
    TrainedFolder,
    TrainingFolder,
    own_operations,
    trained_genotype,
)
from beta_darts_jax.runs.training_plan import with_probed_operations

if TYPE_CHECKING:
    from beta_darts_jax.training.model import Model

Seeds = dict[int, TrainedFolder]


def load_model(
    folder: Path | str, operations: Sequence[Function] = (), *, seed: int | None = None
) -> "Model":  # noqa: UP037  In quotes, or `inspect.signature` would fail on it.
    """The trained network in a seed's folder, a training's, or one that holds trainings.

    Args:
        operations: Those of your own that its genotype uses. A folder holds no code.
        seed: The training's. Unset: the lowest that finished.
    """
    return model_of(find_run(folder, seed), operations)


def find_run(folder: Path | str, seed: int | None = None) -> TrainedFolder:
    """Says which run it takes, unless there is only one."""
    path = Path(folder).expanduser()
    trainings = _trainings(path)
    finished = {each: seeds for each, runs in trainings.items() if (seeds := _finished(runs))}
    if not finished:
        raise UserError(
            f"The training in {path} has diverged or not yet ended, so it has no model; run its "
            "`train` command again to see which."
        )
    tested = {each: seeds for each, seeds in finished.items() if _is_scored_on_test(seeds)}
    if len(candidates := tested or finished) > 1:
        raise UserError(f"{path} holds several trainings; give one of them: {_listed(candidates)}.")
    ((training, seeds),) = candidates.items()

    listed = ", ".join(map(str, sorted(seeds)))
    chosen = min(seeds) if seed is None else SEED.check("seed", seed)
    if chosen not in seeds:
        raise UserError(f"seed is {seed}, which has not finished in {training}; choose {listed}.")
    if seed is None and len(seeds) > 1:
        note(f"Using {seeds[chosen].path}, the lowest of seeds {listed}; --seed picks another.")
    elif sum(map(len, trainings.values())) > len(seeds):
        note(f"Using {seeds[chosen].path}.")
    return seeds[chosen]


def model_of(run: TrainedFolder, operations: Sequence[Function] = ()) -> Model:
    identity = run.identity()
    settings, data = identity.settings, identity.data
    names, genotype = own_operations(identity), trained_genotype(identity)

    for each in (operations := as_tuple(operations)):
        check_function("an operation", each)
    given = {name_of(each): each for each in operations}
    config = TrainConfig(architecture=str(genotype), channels=settings["channels"])
    config = with_probed_operations(config, genotype, tuple(given[n] for n in names if n in given))
    if config.settings().get("operations", []) != settings.get("operations", []):
        raise UserError(
            f"This model needs the operations that it was trained with: {', '.join(names)}. "
            "Give them, unchanged, as --operations FILE.py:NAME."
        )

    from beta_darts_jax.runs.environment import cache_compilations
    from beta_darts_jax.runs.probes import network_identity
    from beta_darts_jax.training.model import Model, build_network

    cache_compilations()
    network = build_network(genotype, data["classes"], settings, operations=config.operations)
    if (recorded := settings.get("network")) and recorded != network_identity(
        network, tuple(data["image_shape"])
    ):
        raise UserError(
            f"The network of {genotype.space} has changed since this model was trained; restore "
            "its file."
        )
    return Model.of(network, run.variables(), data, settings["resized_crop"])


def _trainings(path: Path) -> dict[Path, list[TrainedFolder]]:
    """Those that have begun. A baseline's folder is found only by its own name."""
    for paths in ([path], sorted(path.glob("train-*"))):
        if found := {each: runs for each in paths if (runs := TrainingFolder(each).runs())}:
            return found
    if SearchFolder(path).runs():
        raise UserError(f"{path} holds a search but no training; run `beta-darts train` on it.")
    cause = "holds no training" if path.is_dir() else "is not a folder"
    raise UserError(f"{path} {cause}; give a folder that `beta-darts train` wrote to.")


def _finished(runs: Sequence[TrainedFolder]) -> Seeds:
    ended = ((run.read(), run) for run in runs if run.has_result)
    return {result.seed: run for result, run in ended if result.status == Status.FINISHED}


def _settings(seeds: Seeds) -> dict[str, object]:
    identity = seeds[min(seeds)].identity()
    return {"data": identity.data["name"]} | identity.settings


def _is_scored_on_test(seeds: Seeds) -> bool:
    """The others only served to choose settings."""
    settings = _settings(seeds)
    return not settings["holdout"] and settings.get("score_on", "test") == "test"


def _listed(trainings: dict[Path, Seeds]) -> str:
    """Each with the first few settings that tell it from the others."""
    every = [_settings(seeds) for seeds in trainings.values()]
    names = dict.fromkeys(name for each in every for name in each)
    telling = [name for name in names if len({str(each.get(name)) for each in every}) > 1][:3]
    details = (", ".join(f"{name} {each.get(name)!s:.120}" for name in telling) for each in every)
    return "; ".join(
        f"{path} ({detail or 'other images'})"
        for path, detail in zip(trainings, details, strict=True)
    )
