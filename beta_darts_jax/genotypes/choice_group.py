"""What the rows and columns of α stand for."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class ChoiceGroup:
    """Decisions (rows) that pick among the same options."""

    name: str
    rows: tuple[str, ...]
    options: tuple[str, ...]
    parameter_free: tuple[str, ...] = ()
    """The options that have no weights."""
    primary: bool = True
    """Whether regularisers, noise, stopping and diagnostics see it. Others get a plain softmax."""
    chooses_inputs: bool = False
    """Whether its options are the nodes that feed another, in place of operations."""
    keeps: int = 1
    """How many options of each row a genotype keeps."""
