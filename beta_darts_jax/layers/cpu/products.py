"""Matrix products and 3×3 convolutions inside a kernel.

Convolutions use Winograd's F(4×4, 3×3) (Lavin and Gray, 2016): a 4×4 tile of outputs is
Aᵀ[(G k Gᵀ) ⊙ (Bᵀ d B)]A for a 6×6 patch d, which takes 36 products in place of 144.
"""

import itertools
import math
from collections.abc import Sequence

import jax
import numpy as np

from beta_darts_jax.layers.cpu.handler import Part
from beta_darts_jax.layers.cpu.patterns import TILE, padded_side, zeros
from beta_darts_jax.layers.cpu.tracing import Index, Lanes, Sum, Tensor, Value, grid, lanes, loop

PATCH = TILE + 2
_TILES_PER_PRODUCT = 32  # Small images are grouped until a product has about this many rows.


def _winograd_matrices(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, G and Bᵀ for evaluation at `points` and at infinity."""
    others = [np.delete(points, index) for index in range(len(points))]
    a, g = (np.vstack([np.vander(points, n, increasing=True), np.eye(n)[-1]]) for n in (TILE, 3))
    g[:-1] /= [[np.prod(point - rest)] for point, rest in zip(points, others, strict=True)]
    b = [np.append(np.poly(rest)[::-1], 0) for rest in others] + [np.poly(points)[::-1]]
    return a, g, np.array(b)


# Exact in binary, and they round less in float32 than the usual 0, ±1, ±2.
_A, _G, _B_T = _winograd_matrices(np.array([0, 0.625, -0.625, 1.5, -1.5]))


def adjoint(kernel: jax.Array) -> jax.Array:
    """The kernel that takes a convolution's gradient from its output to its input."""
    return kernel[::-1, ::-1].swapaxes(2, 3)


def matmul(
    part: Part, left: Tensor, right: Tensor, out: Tensor, rows: int, depth: Index | None = None,
    *, accumulate: bool = False,
) -> None:  # fmt: skip
    """`out[:rows] = left @ right`, or `left[:depth].T @ right[:depth]` if `depth` is given."""
    registers = 16 if part.vector_bytes == 64 else 8
    for columns in lanes(out.shape[1], registers // 4 * part.vector_width):
        for block in lanes(rows, registers // math.ceil(columns.width / part.vector_width)):
            sums = [Sum(part.element, columns.width) for _ in range(block.width)]
            for k in loop(left.shape[1] if depth is None else depth):
                vector = right[k, columns]
                scalars = left.shifted(block, k) if depth is None else left.shifted(k, block)
                for i, total in enumerate(sums):
                    total.add(vector * (scalars[i, 0] if depth is None else scalars[0, i]))
            target = out.shifted(block, columns)
            for i, total in enumerate(sums):
                at = i, Lanes(0, columns.width)
                target[at] = target[at] + total.value if accumulate else total.value


def _combine(coefficients: np.ndarray, values: Sequence[Value]) -> Value:
    """Σ coefficient × value, without the products by 0 and 1."""
    terms = [(c, v) for c, v in zip(coefficients.tolist(), values, strict=True) if c]
    terms.sort(key=lambda term: term[0] != 1)
    first, *rest = (value if c == 1 else value * c for c, value in terms)
    return sum(rest, first)


def _transform(part: Part, matrix: np.ndarray, source: Tensor, target: Tensor) -> None:
    """`target = matrix @ source @ matrix.T` on the first two axes, for each entry of the last."""
    outer, inner = matrix.shape
    for c in lanes(source.shape[-1], part.vector_width):
        halves = []
        for i in range(inner):
            row = [source.shifted(i, j).flat()[0, c] for j in range(inner)]
            halves.append([_combine(line, row) for line in matrix])
        for j, i in itertools.product(range(outer), repeat=2):
            target.shifted(i, j).flat()[0, c] = _combine(matrix[i], [half[j] for half in halves])


class Convolution:
    """A 3×3 convolution of a group of images at a time, with the gradient of its kernel.

    For each group: `load` every image, `multiply`, then `store` every result.
    """

    def __init__(self, part: Part, kernel: Tensor, height: int, width: int, group: int = 0) -> None:
        self._part = part
        self._inputs, self._outputs = kernel.shape[2:]
        self._grid = padded_side(height) // TILE, padded_side(width) // TILE
        self._tiles = math.prod(self._grid)
        self.group = group or math.ceil(_TILES_PER_PRODUCT / self._tiles)
        self._patches, self._products = map(self._tile_memory, kernel.shape[2:])
        self._kernel = part.scratch(PATCH, PATCH, self._inputs + 1, self._outputs)
        self._transform_kernel(_G, kernel, self._kernel)

    def load(self, slot: Index, bordered: Tensor) -> None:
        """Takes an image that has a border of zeros, one pixel wide."""
        self._to_tiles(_B_T, slot, bordered, self._patches)

    def multiply(self) -> None:
        for at in grid(PATCH, PATCH):
            operands = self._patches[at], self._kernel[at], self._products[at]
            matmul(self._part, *operands, self.group * self._tiles)

    def store(self, slot: Index, image: Tensor) -> None:
        """Writes one result, in whole tiles."""
        for row, column in grid(*self._grid):
            tile = self._products.shifted(0, 0, self._tile_index(slot, row, column))
            _transform(self._part, _A.T, tile, image.shifted(row * TILE, column * TILE))

    def start_gradient(self) -> None:
        self._cotangents = self._tile_memory(self._outputs)
        self._gradient = zeros(self._part, *self._kernel.shape)

    def load_cotangent(self, slot: Index, image: Tensor) -> None:
        """Takes the gradient with respect to one result, zero where tiles overhang the image."""
        self._to_tiles(_A, slot, image, self._cotangents)

    def accumulate_gradient(self, images: Index) -> None:
        for at in grid(PATCH, PATCH):
            operands = self._patches[at], self._cotangents[at], self._gradient[at]
            matmul(self._part, *operands, self._inputs, images * self._tiles, accumulate=True)

    def store_gradient(self, kernel: Tensor) -> None:
        self._transform_kernel(_G.T, self._gradient, kernel)

    def _tile_memory(self, channels: int) -> Tensor:
        # The spare row keeps the 36 planes from falling on the same cache sets.
        return self._part.scratch(PATCH, PATCH, self.group * self._tiles + 1, channels)

    def _tile_index(self, slot: Index, row: Value, column: Value) -> Value:
        return row * self._grid[1] + column + slot * self._tiles

    def _to_tiles(self, matrix: np.ndarray, slot: Index, image: Tensor, tiles: Tensor) -> None:
        for row, column in grid(*self._grid):
            tile = tiles.shifted(0, 0, self._tile_index(slot, row, column))
            _transform(self._part, matrix, image.shifted(row * TILE, column * TILE), tile)

    def _transform_kernel(self, matrix: np.ndarray, source: Tensor, target: Tensor) -> None:
        for row in loop(self._inputs):
            _transform(self._part, matrix, source.shifted(0, 0, row), target.shifted(0, 0, row))
