"""The genotypes that a run passed through, and whether they have collapsed."""

import functools

from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.genotypes.spaces import Architecture, genotype_class
from beta_darts_jax.records.results import RunResult


def cell_of(run: RunResult, genotype: str | None = None) -> Architecture:
    """The found genotype, or another that the run passed through."""
    return _parse(run.space, genotype or str(run.genotype), primary_groups(run)[0].options)


def primary_groups(run: RunResult) -> list[ChoiceGroup]:
    return [group for group in run.choices if group.primary]


def parameter_free_edges(run: RunResult, genotype: str | None = None) -> int:
    """In the main cell alone: a good reduction cell is often all pools and skips."""
    free = primary_groups(run)[0].parameter_free
    return sum(operation in free for operation in cell_of(run, genotype).graphs()[0].operations)


def has_collapsed(run: RunResult) -> bool:
    """Whether most edges of the found main cell have no weights."""
    return 2 * parameter_free_edges(run) > len(cell_of(run).graphs()[0].operations)


def has_own_operation(cell: Architecture) -> bool:
    return not set(cell.operations) <= set(cell.standard_operations)


def wiring(run: RunResult) -> object:
    """Equal for genotypes that differ only in the order of a node's inputs."""
    return tuple(tuple(sorted(graph.edges)) for graph in cell_of(run).graphs())


@functools.lru_cache(maxsize=4096)
def _parse(space: str, genotype: str, operations: tuple[str, ...]) -> Architecture:
    return genotype_class(space).parse(genotype, operations)
