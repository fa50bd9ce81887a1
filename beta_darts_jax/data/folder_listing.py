"""A user's folder: ROOT/CLASS/IMAGE, or ROOT/SPLIT/CLASS/IMAGE."""

import re
from pathlib import Path

from beta_darts_jax.data.folders import Walk, walking
from beta_darts_jax.data.listing import TRAIN, Listing, Stock, check_count, split_of
from beta_darts_jax.errors import UserError
from beta_darts_jax.progress import note

_LIKE_TRAIN = re.compile(r"(?i:(?<![a-z])train)|Train")


def list_folder(root: Path) -> Listing:
    paths, labels, splits = list[str](), list[str](), list[int]()
    with walking(root) as walk:
        for split, folder in _split_folders(root).items():
            if not (classes := walk.class_folders(folder)):
                raise UserError(f"{folder} has no class folders; put images in {folder}/CLASS/.")
            for each in classes:
                found = walk.class_images(each)
                paths += [entry.path for entry in found]
                labels += [each.name] * len(found)
                splits += [split] * len(found)
                check_count(str(root), len(paths))
    return Listing.of(str(root), Stock.of_files(paths), labels, splits)


def _split_folders(root: Path) -> dict[int, Path]:
    folders = _folders(root)
    # Among vehicles, `train` is a class; then it holds images and not class folders.
    trains = [each for each in folders if _LIKE_TRAIN.search(each.name) and _folders(each)]
    if not trains and not (folders and all(split_of(each.name) is not None for each in folders)):
        _refuse_splits_below(folders)
        return {TRAIN: root}
    found: dict[int, Path] = {}
    for folder in folders:
        if (split := split_of(folder.name)) is not None and found.setdefault(
            split, folder
        ) != folder:
            raise UserError(f"{found[split]} and {folder} name the same split; keep one of them.")
    if TRAIN not in found:
        raise UserError(
            f"{root} seems to hold splits, but has no train/ folder; name them train, val and "
            "test, or give the folder that holds the class folders."
        )
    if others := [folder.name for folder in folders if folder not in found.values()]:
        if len(found) == 1:
            raise UserError(
                f"{found[TRAIN]} may be a split, or a class beside {others[0]}; give that folder "
                "itself, or rename the class."
            )
        note(f"Skipped {', '.join(others):.200} in {root} as none of train, val and test.")
    return found


def _refuse_splits_below(classes: list[Path]) -> None:
    """They would be merged."""
    for folder in classes:
        if {TRAIN} < {split_of(each.name) for each in _folders(folder)} - {None}:
            raise UserError(
                f"{folder} holds splits; give that folder, or arrange the images as "
                "ROOT/SPLIT/CLASS/IMAGE."
            )


def _folders(folder: Path) -> list[Path]:
    return sorted(Path(entry.path) for entry in Walk().entries(folder) if entry.is_dir())
