"""The settings of a look at a data set."""

import dataclasses
from pathlib import Path

import tyro

from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.shared import Official


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataConfig:
    source: tyro.conf.Positional[str]
    """A folder of class folders, an .npz file, a CSV manifest, tfds:NAME, or an official set."""
    data_dir: Path | None = None
    """The folder or archive that holds a named data set."""
    space: str = SearchConfig.space
    """The search space, which decides the sizes that fit."""
    image_size: int | None = None
    """Resize images to this side. Unset: their typical one, up to 224."""
    test_share: float | None = None
    """The share to hold out if there is no test split. Unset: 0.2."""
    data_like: Official | None = None
    """Take the images for a part of this official set."""
    sheet: Path | None = None
    """Write training images of each class, as the network gets them, to this .png or .jpg file."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace that file if it exists."""

    def __post_init__(self) -> None:
        names = "data_dir", "space", "image_size", "test_share", "data_like"
        checked = SearchConfig(**{name: getattr(self, name) for name in names})
        for name in names:
            object.__setattr__(self, name, getattr(checked, name))
