"""Puts the weights of DARTS's released program into our networks."""

import re
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

import beta_darts_jax as bd
from beta_darts_jax.data.official import CIFAR10
from beta_darts_jax.genotypes.darts import EDGES, NODES, OPERATIONS

OUTSIDE_CELLS = {
    "stem.0.weight": "stem/kernel",
    "stem.1.weight": "stem_norm/scale",
    "stem.1.bias": "stem_norm/bias",
    "classifier.weight": "classifier/kernel",
    "classifier.bias": "classifier/bias",
}
NORM = {"weight": "norm/scale", "bias": "norm/bias"}


class Reference(dict):
    def __init__(self, name, genotype=None):
        super().__init__(np.load(Path(__file__).parents[1] / "data" / f"{name}.npz"))
        self.genotype = genotype

    def batch(self, kind):
        images = bd.normalize(self[f"{kind}_images"][0], CIFAR10.preprocessing)
        return images, self[f"{kind}_labels"][0]

    def weights(self, like):
        flat = {k: np.full(v.shape, np.nan) for k, v in flatten_dict(like, sep="/").items()}
        values = self["weights"]
        for target in self._views(flat):
            target[...], values = values[: target.size].reshape(target.shape), values[target.size :]
        assert values.size == 0
        return unflatten_dict(flat, sep="/")

    def norms(self, tree):
        return [np.linalg.norm(v) for v in self._views(flatten_dict(jax.device_get(tree), sep="/"))]

    def _views(self, flat):
        for name in self["names"]:
            if name in OUTSIDE_CELLS:
                yield flat[OUTSIDE_CELLS[name]]
                continue
            _, cell, rest = name.split(".", 2)
            owner, operation, edge = self._owner(int(cell), rest)
            *_, layer, part = rest.split(".")
            if layer in ("conv_1", "conv_2", "bn"):
                owner = owner.replace("/fan", "/skip_connect")
                stage = f"cell_{cell}/{owner}/factorized_reduce_0"
                halves = np.split(flat[f"{stage}/pointwise"][edge], 2, axis=-1)
                yield flat[f"{stage}/{NORM[part]}"] if layer == "bn" else halves[layer == "conv_2"]
                continue
            depth, place = divmod(int(layer) + (operation == "conv_1x1"), 4)
            leaf = NORM[part] if place == 3 else ("depthwise", "pointwise")[place - 1]
            array = flat[f"cell_{cell}/{owner}/{operation}_{depth}/{leaf}"]
            yield array if place == 3 else array[edge]

    def _owner(self, cell, rest):
        """The fan that holds a tensor, the operation, and the edge's place in the fan."""
        if rest.startswith("preprocess"):
            return f"input_{rest[10]}", "conv_1x1", 0
        row, *column = map(int, re.findall(r"_ops\.(\d+)", rest))
        if self.genotype:
            inputs = self.genotype.reduce if cell in (1, 3) else self.genotype.normal
            return f"edge_{row}/fan", inputs[row][0], 0
        target, source = EDGES[row]
        return f"from_{source}/fan", OPERATIONS[column[0]], target - max(NODES[0], source + 1)
