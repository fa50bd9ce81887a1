"""The genotypes that a run passed through, and whether they have collapsed."""

import functools

from beta_darts_jax.genotypes.choice_group import ChoiceGroup
from beta_darts_jax.genotypes.spaces import Architecture, genotype_class
from beta_darts_jax.records.results import RunResult


def cell_of(run: RunResult, genotype: str | None = None) -> Architecture:
    """The found genotype, or another that the run passed through."""
    return _parse(genotype_class(run.space), genotype or str(run.genotype), operations(run))


def primary_groups(run: RunResult) -> list[ChoiceGroup]:
    return [group for group in run.choices if group.primary]


def operations(run: RunResult) -> tuple[str, ...]:
    """Those that the search chose among."""
    groups = (group for group in primary_groups(run) if not group.chooses_inputs)
    return tuple(dict.fromkeys(option for group in groups for option in group.options))


def has_alpha(run: RunResult) -> bool:
    """False for a search that samples from a controller, which has no stopping criteria either."""
    return bool(run.criteria or (run.history and run.history[0].alpha))


def parameter_free_count(run: RunResult, genotype: str | None = None) -> int:
    """In the main cell alone: a good reduction cell is often all pools and skips."""
    free = {option for group in primary_groups(run) for option in group.parameter_free}
    return sum(operation in free for operation in cell_of(run, genotype).graphs()[0].operations)


def has_collapsed(run: RunResult) -> bool:
    """Whether most operations of the found main cell have no weights."""
    return 2 * parameter_free_count(run) > len(cell_of(run).graphs()[0].operations)


def has_own_operation(cell: Architecture) -> bool:
    return not set(cell.operations) <= set(cell.standard_operations)


def wiring(run: RunResult) -> object:
    """Equal for genotypes that differ only in the order of a node's inputs, or in numbering."""
    return tuple(g.digest or (g.nodes, *sorted(g.edges)) for g in cell_of(run).graphs())


@functools.lru_cache(maxsize=4096)
def _parse(kind: type[Architecture], genotype: str, operations: tuple[str, ...]) -> Architecture:
    return kind.parse(genotype, operations)
