"""What readers rely on in `run.json`. The file holds more."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from beta_darts_jax.genotypes.choice_group import ChoiceGroup

Count = Annotated[int, Meta(ge=1, le=10**9)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]


class _Start(Struct):
    device: str
    devices: Count
    config: dict[str, Any]


class _Settings(Struct):
    space: str
    channels: Count
    layers: Count
    epochs: Count
    batch_size: Count


class _TrainingSettings(_Settings):
    genotype: str
    stem: Literal["cifar", "imagenet"]
    learning_rate: float
    auxiliary_weight: float
    holdout: float
    resized_crop: bool


class _Data(Struct):
    name: str
    fingerprint: str


class _SearchData(_Data):
    shape: tuple[Count, Count, Count, Count]
    weight_images: Count
    alpha_images: Count


class _Preprocessing(Struct, forbid_unknown_fields=True):
    mean: list[float]
    std: list[Annotated[float, Meta(gt=0)]]
    padding: int
    flip: bool
    bit_depth: Annotated[int, Meta(ge=8, le=16)]
    background: int | None


class _TrainingData(_Data):
    image_shape: tuple[Count, Count, Count]
    train_images: Count
    scored_images: Count
    classes: Count
    class_names: list[str] | None
    preprocessing: _Preprocessing

    def __post_init__(self) -> None:
        if self.class_names is not None and len(self.class_names) != self.classes:
            raise ValueError("class_names needs an entry for each class")
        if {len(self.preprocessing.mean), len(self.preprocessing.std)} != {self.image_shape[2]}:
            raise ValueError("mean and std need an entry for each channel")


class _Run(Struct, tag_field="kind"):
    seed: Seed
    starts: Annotated[list[_Start], Meta(min_length=1)]


class _Search(_Run, tag="search"):
    label: str
    choices: Annotated[list[ChoiceGroup], Meta(min_length=1)]
    settings: _Settings
    data: _SearchData


class _Training(_Run, tag="training"):
    settings: _TrainingSettings
    data: _TrainingData


def check_manifest(manifest: dict[str, Any]) -> None:
    msgspec.convert(manifest, _Search | _Training)
