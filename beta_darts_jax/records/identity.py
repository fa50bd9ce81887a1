"""What tells one run from another."""

import dataclasses
import hashlib
import json
from typing import Any

from beta_darts_jax.config.search import OFF
from beta_darts_jax.config.shared import SAMPLE


@dataclasses.dataclass(frozen=True)
class Identity:
    """What, with a seed, decides a run's result."""

    settings: dict[str, Any]
    data: dict[str, Any]
    """The `fingerprint`, which counts, and a description, which does not."""

    def digest(self) -> str:
        facts = json.dumps([self.settings, self.data["fingerprint"]], sort_keys=True)
        return hashlib.sha256(facts.encode()).hexdigest()[:8]

    @property
    def image_sides(self) -> tuple[int, int]:
        """Height and width, of a search or a training."""
        *_, height, width, _ = self.data.get("image_shape") or self.data["shape"]
        return height, width

    def differences(self, other: Identity) -> list[str]:
        ours, theirs = OFF | self.settings, OFF | other.settings
        found = [
            f"{name} {ours.get(name)}, not {theirs.get(name)}"
            for name in ours | theirs
            if ours.get(name) != theirs.get(name)
        ]
        if self.data["fingerprint"] != other.data["fingerprint"]:
            found.insert(0, f"other images, from {self.data['name']}")
        return found

    @property
    def data_name(self) -> str:
        name = self.data["name"]
        return name + " (the bundled 2% of CIFAR-10)" * (name == SAMPLE)

    def describe_data(self) -> str:
        _, height, width, _ = self.data["shape"]
        for_weights, for_alpha = self.data["weight_images"], self.data["alpha_images"]
        text, learner = self.data_name, "the controller" if "curriculum" in self.settings else "α"
        text += f": {for_weights:,} images for w, {for_alpha:,} for {learner}, at {height}×{width}"
        if min(for_weights, for_alpha) < (batch_size := self.settings["batch_size"]):
            text += f"; with fewer than {batch_size}, a batch is all of them"
        return text
