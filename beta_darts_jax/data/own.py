"""A user's own images: checked, split, and loaded at a size."""

import dataclasses
import functools
import hashlib
import math
import os
from pathlib import Path

import numpy as np

from beta_darts_jax.config.shared import IMAGENET, SAMPLE
from beta_darts_jax.config.spaces import Space
from beta_darts_jax.data import image_set
from beta_darts_jax.data.arrays import as_source, list_npz
from beta_darts_jax.data.decoding import Tones, decode
from beta_darts_jax.data.dividing import set_aside, units_of
from beta_darts_jax.data.folder_listing import list_folder
from beta_darts_jax.data.image_set import ImageSet, Preprocessing, measure
from beta_darts_jax.data.listing import TEST, TRAIN, VALID, Listing, crossings
from beta_darts_jax.data.manifests import list_manifest
from beta_darts_jax.data.official import OFFICIAL, OfficialSet
from beta_darts_jax.data.readers import READERS
from beta_darts_jax.data.surveys import Survey
from beta_darts_jax.data.visiting import visit_all
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note

DEFAULT_TEST_SHARE = 0.2
_MANIFESTS = ".csv", ".tsv", ".txt", ".csv.gz"


@dataclasses.dataclass(frozen=True, eq=False)
class OwnData:
    listing: Listing
    survey: Survey
    splits: np.ndarray
    """For each image, as given or as made."""
    like: OfficialSet | None
    """The official set that these images are a part of."""

    @classmethod
    def open(
        cls,
        source: str,
        data_dir: Path | None = None,
        data_like: str | None = None,
        test_share: float | None = None,
    ) -> OwnData:
        return cls.of(_list(source, data_dir), data_like, test_share)

    @classmethod
    def of(cls, listing: Listing, data_like: str | None, test_share: float | None) -> OwnData:
        splits, like = listing.splits.copy(), OFFICIAL.get(data_like or "")
        if TEST not in splits:
            splits[splits == VALID] = TEST
        if test_share is not None and (like or TEST in splits):
            cause = f"data_like is {data_like}" if like else f"{listing.name} has its own test set"
            raise UserError(f"test_share has no effect, because {cause}; drop it.")
        if like:
            listing = _numbered_like(listing, like)
        own = cls(listing, Survey(listing.name, listing.stock), splits, like)
        share = DEFAULT_TEST_SHARE if test_share is None else test_share
        if share and not like and TEST not in splits:
            splits[own.divide(own.indices(TRAIN), share, "the test set")[1]] = TEST
        own._check_held_out()
        return own

    @property
    def name(self) -> str:
        return self.listing.name

    @functools.cached_property
    def units(self) -> np.ndarray:
        contents, groups = self.survey.contents, self.listing.groups
        if groups is not None and (shared := crossings(contents, groups)).any():
            commonest = np.flatnonzero(contents == np.bincount(contents[shared]).argmax())[0]
            note(
                f"{len(np.unique(groups[shared])):,} groups of {self.name} share identical images, "
                f"such as {self.listing.stock.name(int(commonest))}, and so stay on one side. If "
                "those are blank, remove them."
            )
        return units_of(contents, groups)

    @functools.cached_property
    def split_fingerprint(self) -> str:
        """A hash of which images are held out, whatever their size, names and order."""
        digests = (np.sort(self.survey.facts["digest"][self.splits == s]) for s in (VALID, TEST))
        return hashlib.sha256(b"/".join(each.tobytes() for each in digests)).hexdigest()

    @functools.cached_property
    def tones(self) -> Tones:
        """Like all that the network is fitted to, they follow from the training images alone."""
        return self.survey.tones_of(self.indices(TRAIN))

    @functools.cached_property
    def left_out(self) -> np.ndarray:
        """For each image, whether a later split, whose scores it would flatter, has it too.

        A part of an official set stays as it is.
        """
        kinds = self.survey.contents * len(self.listing.class_names) + self.listing.labels
        later = {TRAIN: kinds[self.splits > TRAIN], VALID: kinds[self.splits > VALID]}
        marks = [(self.splits == split) & np.isin(kinds, seen) for split, seen in later.items()]
        return np.any(marks, axis=0) & (self.like is None)

    @property
    def leaked(self) -> np.ndarray:
        """For each image, whether an identical one is in another split."""
        return crossings(self.survey.contents, self.splits)

    @property
    def contested(self) -> np.ndarray:
        """For each image, whether an identical one has another label."""
        return crossings(self.survey.contents, self.listing.labels)

    def indices(self, split: int) -> np.ndarray:
        """In an order that follows from the pixels, or for a part of an official set its own."""
        found = np.flatnonzero((self.splits == split) & ~self.left_out)
        if self.like:
            return found
        return found[np.lexsort((self.listing.labels[found], self.survey.contents[found]))]

    def test_indices(self) -> np.ndarray:
        if TEST not in self.splits:
            raise UserError(f"{self.name} has no test set; give it one, or give --holdout 0.2.")
        return self.indices(TEST)

    def divide(self, indices: np.ndarray, share: float, part: str) -> tuple[np.ndarray, np.ndarray]:
        """The images that stay, which have every class, and about `share` of them for `part`."""
        labels = self.listing.labels[indices]
        aside = set_aside(labels, self.units[indices], share)
        if not aside.any():
            raise UserError(
                f"{self.name} has too few images or groups to spare any for {part} and still train "
                "on every class; add more. Identical images count as one."
            )
        if len(lacking := np.setdiff1d(labels, labels[aside])):
            note(
                f"{len(lacking):,} class(es), such as {self.listing.class_names[lacking[0]]!r}, "
                f"have too few images or groups to appear in {part}."
            )
        return indices[~aside], indices[aside]

    def shape(self, side: int | None, space: Space) -> tuple[int, int, int]:
        """Of one image as the network sees it."""
        facts = self.survey.facts[self.indices(TRAIN)]
        typical = round(math.sqrt(np.median(facts["height"] * facts["width"])))
        side = side or space.side_for(self.like.side if self.like else typical)
        return side, side, 3 if self.like else int(facts["channels"].max())

    def fits_memory(self, shape: tuple[int, ...]) -> bool:
        return len(self.splits) * math.prod(shape) <= image_set.MAX_BYTES

    def known_preprocessing(self, side: int) -> Preprocessing | None:
        if not self.like:
            return None
        tones = self.tones._asdict()
        return dataclasses.replace(self.like.preprocessing, padding=side // 8, **tones)

    def load(self, shape: tuple[int, ...], *parts: np.ndarray) -> list[ImageSet]:
        """The images of each part, all with the normalisation of the first."""
        pixels, listing = self.survey.pixels(shape, self.tones), self.listing
        images = [pixels[part] for part in parts]
        steps = self.known_preprocessing(shape[0]) or measure(images[0], self.tones)
        fraction = (
            int(np.sum(self.splits == TRAIN)) / self.like.counts["train"] if self.like else 1.0
        )
        shared = len(listing.class_names), steps, bool(self.like), fraction, listing.class_names
        return [
            ImageSet(self.name, each, listing.labels[part], *shared)
            for each, part in zip(images, parts, strict=True)
        ]

    def note_duplicates(self) -> None:
        troubles = {
            "in a held-out split, and are left out": self.left_out,
            "in another split, which distorts its scores": self.leaked & bool(self.like),
            "with another label": self.contested,
        }
        for trouble, marked in troubles.items():
            if marked.any():
                note(
                    f"{marked.sum():,} images of {self.name} have an identical copy {trouble}; "
                    "`beta-darts data` names them."
                )

    def _check_held_out(self) -> None:
        labels = self.listing.labels
        for label in np.setdiff1d(labels[self.left_out], labels[self.indices(TRAIN)]):
            raise UserError(
                f"Every training image of the class {self.listing.class_names[label]!r} in "
                f"{self.name} is also held out; keep the splits apart, or give none."
            )
        bright = np.flatnonzero(self.survey.facts["high"] >= 2**self.tones.bit_depth).tolist()

        def check_scale(place: int) -> None:
            decode(self.listing.example(bright[place]), (1, 1, 1), None, self.tones)

        visit_all(check_scale, len(bright), f"Checking {self.name}", threaded=True)


def _list(source: str, data_dir: Path | None) -> Listing:
    kind, _, argument = source.partition(":")
    if kind in READERS:
        found = READERS[kind](argument, data_dir)
        listing = found if isinstance(found, Listing) else _list(as_source(found), None)
        return dataclasses.replace(listing, name=source)
    path = Path(os.path.abspath(os.path.expanduser(source)))  # noqa: PTH100, PTH111  Keeps links.
    if not source or not ((is_file := path.is_file()) or path.is_dir()):
        raise UserError(
            f"data is {source!r:.200}; choose one of {SAMPLE}, {', '.join(OFFICIAL)}, {IMAGENET} "
            f"and {', '.join(f'{kind}:NAME' for kind in READERS)}, or give an existing folder, "
            ".npz file or CSV manifest."
        )
    if data_dir:
        raise UserError(f"data is the path {source}, so data_dir has no use; leave it out.")
    if not is_file:
        return list_folder(path)
    if path.suffix.lower() == ".npz":
        return list_npz(path)
    if path.name.lower().endswith(_MANIFESTS):
        return list_manifest(path)
    raise UserError(
        f"{path} is neither an .npz file nor a CSV manifest; unpack an archive, or save a "
        "spreadsheet as CSV UTF-8."
    )


def _numbered_like(listing: Listing, like: OfficialSet) -> Listing:
    """A part may lack some of the official classes, if its labels are their numbers."""
    if (count := np.sum(listing.splits == TRAIN)) > like.counts["train"]:
        raise UserError(
            f"{listing.name} has {count:,} training images, more than all of {like.name}; "
            "drop data_like."
        )
    if len(listing.class_names) == like.classes:
        return listing
    numbers = tuple(map(str, range(like.classes)))
    if not set(listing.class_names) <= set(numbers):
        raise UserError(
            f"The {len(listing.class_names):,} classes of {listing.name} are not those of "
            f"{like.name}, 0 to {like.classes - 1}; number them so, or drop data_like."
        )
    labels = np.array(listing.class_names).astype(np.int32)[listing.labels]
    return dataclasses.replace(listing, class_names=numbers, labels=labels)
