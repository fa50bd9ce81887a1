"""A data set as a search and a training will see it, as text and as JSON values."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from beta_darts_jax.config.spaces import Space
from beta_darts_jax.data.catalogues import from_own
from beta_darts_jax.data.image_set import Preprocessing
from beta_darts_jax.data.listing import SPLIT_NAMES, TEST, TRAIN, VALID
from beta_darts_jax.data.own import OwnData
from beta_darts_jax.reports.sheets import Sheet

_SHOWN_KINDS, _SHOWN_CLASSES, _SHOWN_COPIES, _LISTED_COPIES = 4, 100, 3, 100
_MODES = {"L": "grey", "1": "black and white", "P": "palette", "LA": "grey with transparency"}


@dataclasses.dataclass(frozen=True)
class SplitSummary:
    images: int
    per_class: list[int]
    groups: int | None
    origin: str


@dataclasses.dataclass(frozen=True)
class Copies:
    """Images with identical pixels."""

    images: int
    examples: list[list[str]]
    """The first sets of them, each image with its split and label."""


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """Printing it gives the command's text."""

    name: str
    class_names: tuple[str, ...]
    splits: dict[str, SplitSummary]
    native_sizes: dict[str, int]
    """The number of images of each height×width, the commonest first."""
    modes: dict[str, int]
    image_shape: tuple[int, ...]
    """As the network gets them."""
    stem_stride: int
    in_memory: bool
    preprocessing: Preprocessing
    duplicates_across_splits: Copies
    conflicting_labels: Copies
    left_out: int
    """The images, counted in `splits`, that are not used since a later split has them too."""
    split_fingerprint: str
    sheet: str | None = None

    @classmethod
    def of(cls, data: OwnData, side: int | None, space: Space) -> DataSummary:
        shape, train, facts = data.shape(side, space), data.indices(TRAIN), data.survey.facts
        preprocessing = data.known_preprocessing(shape[0])
        if not preprocessing and data.fits_memory(shape):
            preprocessing = data.load(shape, train)[0].preprocessing
        sizes = map("{}×{}".format, facts["height"].tolist(), facts["width"].tolist(), strict=True)
        modes = (_MODES.get(mode, mode) for mode in map(bytes.decode, facts["mode"].tolist()))
        return cls(
            name=data.name,
            class_names=data.listing.class_names,
            splits={SPLIT_NAMES[each]: _split(data, each) for each in np.unique(data.splits)},
            native_sizes=_counted(sizes),
            modes=_counted(modes),
            image_shape=shape,
            stem_stride=space.stem_stride(shape[0], None),
            in_memory=data.fits_memory(shape),
            preprocessing=preprocessing or from_own(data, train, shape).preprocessing,
            duplicates_across_splits=_copies(data, data.leaked),
            conflicting_labels=_copies(data, data.contested),
            left_out=int(data.left_out.sum()),
            split_fingerprint=data.split_fingerprint,
        )

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        return "\n".join([self._counts().text(), "", *self._facts()])

    def _counts(self) -> Sheet:
        splits, names = self.splits.values(), self.class_names
        rows = [
            [number, _printable(name), *(split.per_class[number] for split in splits)]
            for number, name in enumerate(names[:_SHOWN_CLASSES])
        ]
        totals = [["", "all images", *(split.images for split in splits)]]
        if self.splits["train"].groups:
            totals.append(["", "groups", *(split.groups for split in splits)])
        title = f"{self.name}, {sum(s.images for s in splits):,} images of {len(names):,} classes"
        rest = f"--json lists the other {len(names) - len(rows):,}." * (len(names) > len(rows))
        return Sheet(title, ["", "class", *self.splits], rows, rest, totals)

    def _facts(self) -> Iterator[str]:
        (side, _, channels), steps = self.image_shape, self.preprocessing
        yield "Splits: " + "; ".join(f"{name} {s.origin}" for name, s in self.splits.items()) + "."
        if not self.splits["train"].groups:
            yield "Groups: none given. If a patient or the like has several images, name them."
        yield f"Stored sizes: {_commonest(self.native_sizes)}."
        yield f"Stored as: {_commonest(self.modes)}."
        if any(mode.startswith("16-bit") for mode in self.modes):
            yield f"16-bit images use {steps.bit_depth} bits, and keep the upper 8."
        stem = f", through a stem of stride {self.stem_stride}" * (self.stem_stride > 1)
        yield (
            f"The network gets: {side}×{side} {'grey' if channels == 1 else 'RGB'}{stem}, "
            f"{'from memory' if self.in_memory else 'streamed'}, "
            f"{'mirrored at random' if steps.flip else 'never mirrored'}."
        )
        mean, std = (" ".join(f"{value:.3f}" for value in each) for each in (steps.mean, steps.std))
        yield f"Normalisation: mean {mean}, standard deviation {std}."
        for title, copies in {
            "Identical images in several splits": self.duplicates_across_splits,
            "Identical images with different labels": self.conflicting_labels,
        }.items():
            yield f"{title}: {f'{copies.images:,}' if copies.images else 'none'}."
            for example in copies.examples[:_SHOWN_COPIES]:
                yield "  " + _printable(" = ".join(example))
        if self.left_out:
            yield f"Left out, as a held-out split has the same image and label: {self.left_out:,}."
        if self.sheet:
            yield f"Contact sheet: {self.sheet}"


def _split(data: OwnData, split: int) -> SplitSummary:
    listing, members = data.listing, data.splits == split
    given = listing.splits[members][0]
    origin = "as given" if given == split else "is the given validation split"
    if TEST not in listing.splits and VALID not in listing.splits and TEST in data.splits:
        origin = "is held out by class and group" if split == TEST else "is what remains"
    per_class = np.bincount(listing.labels[members], minlength=len(listing.class_names))
    groups = None if listing.groups is None else len(np.unique(listing.groups[members]))
    return SplitSummary(int(members.sum()), per_class.tolist(), groups, origin)


def _copies(data: OwnData, marked: np.ndarray) -> Copies:
    """Of each set of copies, one for each split and label."""
    listing, contents = data.listing, data.survey.contents
    sets: dict[int, dict[str, int]] = {}
    for index in np.flatnonzero(marked).tolist():
        if contents[index] in sets or len(sets) < _LISTED_COPIES:
            kind = (
                f"{SPLIT_NAMES[data.splits[index]]}, {listing.class_names[listing.labels[index]]}"
            )
            sets.setdefault(contents[index], {}).setdefault(kind, index)
    examples = [
        [f"{listing.stock.name(index)} ({kind})" for kind, index in each.items()]
        for each in sets.values()
    ]
    return Copies(int(marked.sum()), examples)


def _counted(kinds: Iterable[str]) -> dict[str, int]:
    return dict(collections.Counter(kinds).most_common())


def _commonest(counts: dict[str, int]) -> str:
    shown = [f"{kind} ({count:,})" for kind, count in list(counts.items())[:_SHOWN_KINDS]]
    others = len(counts) - len(shown)
    return ", ".join(shown) + f" and {others:,} more" * bool(others)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
