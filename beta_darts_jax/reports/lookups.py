"""`lookup`: one genotype's benchmark figures, or its sizes."""

import dataclasses
import os
from typing import Any

from beta_darts_jax.benchmarks.benchmark import COLUMNS, Accuracies, Benchmark, Entry
from beta_darts_jax.benchmarks.spaces import cell_named, load_table
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.spaces import Architecture, genotype_class, parse_genotype
from beta_darts_jax.reports.accuracies import NOT_IN_TABLE, accuracy_sheet
from beta_darts_jax.reports.sheets import Sheet
from beta_darts_jax.reports.sizes import (
    COUNTED,
    SIZE_TITLE,
    Network,
    fixes_depth,
    networks,
    size_remarks,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LookupResult(Entry):
    """A cell's row of its benchmark. Printing it gives the command's table."""

    baselines: dict[str, Accuracies]
    structure: Any
    """The genotype as a JSON value."""
    table: Benchmark = dataclasses.field(repr=False, compare=False)

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "table"}

    def __str__(self) -> str:
        rows = {"this cell": self}
        figures = (
            "\n" + accuracy_sheet(self.table, rows).text() if self.in_benchmark else NOT_IN_TABLE
        )
        lines = self.genotype, self.table.describe(self), figures, self.table.hint
        return "\n".join(filter(None, lines))


@dataclasses.dataclass(frozen=True)
class SizeResult:
    """The networks of a genotype that no benchmark holds. Printing it gives the command's table."""

    genotype: str
    space: str
    structure: Any
    """The genotype as a JSON value."""
    sizes: dict[str, Network]
    benchmark: Accuracies = dataclasses.field(default_factory=lambda: dict.fromkeys(COLUMNS))

    def to_json(self) -> dict[str, object]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        def row(name: str, network: Network) -> list[Any]:
            scale, madds = network.scale, network.madds
            layers = None if fixes_depth(genotype_class(self.space)) else scale.layers
            shape = scale.channels, layers, scale.classes, scale.image_size
            return [name, *shape, network.parameters, madds and madds / 1e6]

        header = ["Built as for", "Channels", "Layers", "Classes", "Image size"]
        rows = [row(*each) for each in self.sizes.items()]
        table = Sheet(SIZE_TITLE, [*header, "Parameters", "MAdds (M)"], rows, COUNTED).text()
        return "\n".join([self.genotype, "", table, *size_remarks(self.sizes)])


def lookup(
    genotype: str | int | os.PathLike[str] | Architecture,
    *,
    channels: int | None = None,
    layers: int | None = None,
    classes: int | None = None,
    image_size: int | None = None,
) -> LookupResult | SizeResult:
    """A cell's row of the benchmark or, for another space or another scale, its sizes.

    Args:
        genotype: Anything that `parse_genotype` reads, or the hash of a cell in the table.
        channels, layers, classes, image_size: Replace those of the space's usual networks.
    """
    given = genotype if isinstance(genotype, os.PathLike) else str(genotype)
    cell = cell_named(os.fspath(given)) or parse_genotype(given)
    asked = {"channels": channels, "layers": layers, "classes": classes, "image_size": image_size}
    changes: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    if not changes and (table := load_table(cell.space)):
        context = {"baselines": table.baselines(), "structure": cell.to_json(), "table": table}
        return LookupResult(**vars(table.entry(cell)), **context)
    if not cell.scales:
        raise UserError(f"{cell.space} has no stand-alone network; drop {', '.join(changes)}.")
    if "layers" in changes and fixes_depth(type(cell)):
        raise UserError(f"A {cell.space} genotype lists its own layers; drop layers.")
    scales = {name: dataclasses.replace(scale, **changes) for name, scale in cell.scales.items()}
    return SizeResult(str(cell), cell.space, cell.to_json(), networks(cell, scales))
