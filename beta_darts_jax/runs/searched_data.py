"""What a training takes over from its search's data, and must keep apart from it."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from beta_darts_jax.config.recipes import RECIPES
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.config.train import TrainConfig
from beta_darts_jax.data.listing import TEST
from beta_darts_jax.data.own import OwnData
from beta_darts_jax.data.sources import is_own
from beta_darts_jax.data.training_sets import TrainingSets
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note
from beta_darts_jax.records.files import exists
from beta_darts_jax.records.folders import RunFolder


@dataclasses.dataclass(frozen=True)
class SearchedData:
    source: str
    options: dict[str, Any]
    """Those that the search was given, and that say how to read the source."""
    split_fingerprint: str | None

    @classmethod
    def of(cls, search: RunFolder) -> SearchedData:
        config, record = search.manifest()["starts"][-1]["config"], search.identity().data
        names = ["data_dir", "data_like", "test_share"]
        if is_own(config["data"]):
            names.append("image_size")
            usual = SPACES[config["space"]].stem_stride(min(record["shape"][1:3]), None)
            names += ["stem_stride"] * (config.get("stem_stride", usual) != usual)
        options = {name: config[name] for name in names if config.get(name) is not None}
        return cls(config["data"], options, record.get("split_fingerprint"))

    def handed_to(self, config: TrainConfig) -> TrainConfig:
        """Fills in what the training leaves unset, unless it has other data."""
        if not self._is_source_of(config):
            return config
        if config.data is None and is_own(self.source) and _is_missing(self.source):
            raise UserError(f"The search's images are no longer at {self.source}; give --data.")
        unset = {name: value for name, value in self.options.items() if vars(config)[name] is None}
        if (
            config.stem or (config.recipe and RECIPES[config.recipe].settings["stem"])
        ) == "imagenet":
            unset.pop("stem_stride", None)
        return dataclasses.replace(config, data=config.data or self.source, **unset)

    def check_unseen(self, config: TrainConfig, sets: TrainingSets) -> None:
        """Refuses to score on own images that the search may have seen."""
        if not (self.split_fingerprint and sets.split_fingerprint):
            return
        is_same_source = self._is_source_of(config)
        if config.holdout and is_same_source:
            seen = f"holdout {config.holdout} scores on images that the search saw"
            if config.baselines:
                raise UserError(f"{seen}, which would favour its cell; drop it or --baselines.")
            note(f"{seen}, so use it only to choose settings.")
        if sets.split_fingerprint == self.split_fingerprint:
            return
        if not is_same_source:
            note(
                f"The search was on {self.source}. If {config.data} holds out any image that the "
                "search saw, the scores flatter its cell."
            )
            return
        remedy = "Its files have changed; restore them"
        if config.test_share != self.options.get("test_share"):
            remedy = f"Drop --test-share {config.test_share}"
        raise UserError(
            f"{config.data} is not split as it was for the search, which may have seen the images "
            f"to score on. {remedy}, or search again with another --out."
        )

    def _is_source_of(self, config: TrainConfig) -> bool:
        if config.data in (None, self.source):
            return True
        ours, theirs = (Path(str(each)).expanduser() for each in (self.source, config.data))
        are_own = is_own(self.source) and is_own(str(config.data))
        return are_own and (ours.resolve() == theirs.resolve() or self._is_copied_to(config))

    def _is_copied_to(self, config: TrainConfig) -> bool:
        """Whether its data, read with the search's options, holds out the same images."""
        options = map(self.options.get, ("data_like", "test_share"))
        with contextlib.suppress(UserError):
            copy = OwnData.open(str(config.data), config.data_dir, *options)
            return TEST in copy.splits and copy.split_fingerprint == self.split_fingerprint
        return False


def _is_missing(source: str) -> bool:
    """A search records a path as an absolute one. One that may not be read raises."""
    return Path(source).is_absolute() and not exists(Path(source))
