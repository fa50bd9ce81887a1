"""What the command line does, as functions. JAX is imported only when there are steps to take."""

import dataclasses
from pathlib import Path
from typing import Any

from beta_darts_jax.config.search import SAMPLE, SearchConfig
from beta_darts_jax.data.image_set import ImageSet
from beta_darts_jax.data.sources import load_images
from beta_darts_jax.data.splits import ProxySplit, proxy_split
from beta_darts_jax.progress import note
from beta_darts_jax.records.folders import Identity, SearchFolder
from beta_darts_jax.reports.results import SearchResult


def search(config: SearchConfig | None = None, /, **changes: Any) -> SearchResult:
    """Runs or carries on a search, and returns its result.

    Args:
        config: The settings; the paper's on `cifar10-sample` if omitted.
        **changes: Fields of `SearchConfig` to replace, as in `search(seeds=(0, 1), stop=3)`.

    Raises:
        UserError: For a bad setting or file, or a folder that holds another search.
    """
    config = dataclasses.replace(config or SearchConfig(), **changes)
    images = load_images(config.data, config.data_dir, image_size=config.image_size)
    config = config.resolved(images.fraction, images.chance_loss)
    split = proxy_split(images, config.data_fraction or images.fraction, config.weight_share)
    identity = Identity(config.settings(), _data_record(images, split))
    folder = SearchFolder(config.out or Path("runs", f"{config.space}-{identity.digest()}"))
    description = _describe_data(images, split, config.batch_size)

    folder.check(identity)
    runs = [folder.run(seed) for seed in config.seeds]
    if not all(run.has_result and run.has_figures for run in runs):
        with folder.writing(identity):
            if not all(run.has_result for run in runs):
                note(f"Searching in {folder.path} on {description}.")
                from beta_darts_jax.runs.searching import run_searches

                run_searches(config, images, split, identity, folder)

            from beta_darts_jax.reports.figures import draw_run

            for run in runs:
                if not run.has_figures:
                    draw_run(run)
    return SearchResult.of(folder.path, description, tuple(run.read() for run in runs))


def _data_record(images: ImageSet, split: ProxySplit) -> dict[str, Any]:
    return {
        "name": images.name,
        "fingerprint": images.fingerprint,
        "shape": images.images.shape,
        "classes": images.classes,
        "weight_images": split.weight_images,
        "alpha_images": split.alpha_images,
        "preprocessing": dataclasses.asdict(images.preprocessing),
    }


def _describe_data(images: ImageSet, split: ProxySplit, batch_size: int) -> str:
    _, height, width, _ = images.images.shape
    name = images.name + " (the bundled 2% of CIFAR-10)" * (images.name == SAMPLE)
    text = f"{name}: {split.weight_images:,} images for w, {split.alpha_images:,} for α"
    text += f", at {height}×{width}"
    if min(split.weight_images, split.alpha_images) < batch_size:
        text += f"; with fewer than {batch_size}, a batch is all of them"
    return text
