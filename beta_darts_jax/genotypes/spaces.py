"""What the genotypes of every space offer, and reading one whose space is not known."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

from beta_darts_jax.config.spaces import SPACES, space_named
from beta_darts_jax.errors import UserError
from beta_darts_jax.genotypes.graph import Graph
from beta_darts_jax.genotypes.literals import MAX_LENGTH
from beta_darts_jax.genotypes.names import find_name, suggestion
from beta_darts_jax.genotypes.sizes import Scale, Size


class Architecture(Protocol):
    """A hashable genotype, whose `str()` is its canonical form."""

    space: ClassVar[str]
    standard_operations: ClassVar[tuple[str, ...]]
    main_cell: ClassVar[str]
    """What to call the cell that makes up most of the network."""
    scales: ClassVar[Mapping[str, Scale]]
    """The networks that papers report, by data set."""

    def __hash__(self) -> int: ...

    @classmethod
    def published(cls) -> Mapping[str, Architecture]:
        """The genotypes that have names."""

    @classmethod
    def recognizes(cls, text: str) -> bool:
        """Whether the text looks like this space's form, mistakes aside."""

    @classmethod
    def parse(cls, text: str, operations: Sequence[str] = ...) -> Architecture: ...

    @property
    def operations(self) -> tuple[str, ...]:
        """One for each edge, node or layer that carries one."""

    def graphs(self) -> tuple[Graph, ...]:
        """Its cells, the main one first."""

    def size(self, scale: Scale) -> Size | None:
        """None if it has an operation of the user's."""

    def to_json(self) -> Any:
        """A JSON value whose text `parse` reads."""


def genotype_class(space: str) -> type[Architecture]:
    return space_named(space).load("genotype")


def genotype_classes() -> list[type[Architecture]]:
    """In the order in which their forms are tried. The first space's is the least distinctive."""
    return list(map(genotype_class, reversed(SPACES)))


def parse_genotype(
    text: str | os.PathLike[str], space: str | None = None, operations: Sequence[str] | None = None
) -> Architecture:
    """Reads a genotype, a published name, or the text file of that path.

    Args:
        space: Recognised from the text if omitted.
        operations: Allowed besides the space's own, which may be among them.
    """
    text = os.fspath(text)
    kinds = [genotype_class(space)] if space else genotype_classes()
    kind = _recognize(text, kinds)
    # A name or an index means the same in every folder.
    is_plain = kind and not {".", os.sep} & set(text)
    expanded = text if "\0" in text else os.path.expanduser(text)  # noqa: PTH111  For any user.
    if not is_plain and (path := Path(expanded)).is_file():
        try:
            return _parse(_read(path), kinds, operations or ())
        except UserError as error:
            raise UserError(f"{text}: {error}") from None
    return _parse(text, kinds, operations or ())


def _recognize(text: str, kinds: Sequence[type[Architecture]]) -> type[Architecture] | None:
    head = text[:MAX_LENGTH]
    return next((k for k in kinds if k.recognizes(head) or find_name(head, k.published())), None)


def _parse(
    text: str, kinds: Sequence[type[Architecture]], operations: Sequence[str]
) -> Architecture:
    if not (kind := _recognize(text, kinds)):
        if other := _recognize(text, genotype_classes()):
            raise UserError(
                f"{text!r:.60} is a genotype of the space {other.space}, not {kinds[0].space}."
            )
        names = [name for each in kinds for name in each.published()]
        raise UserError(
            f"{text!r:.60} is neither a genotype nor a file. {suggestion(text, names)}Give the "
            "whole genotype in quotes" + f", or one of {', '.join(names)}" * bool(names) + "."
        )
    return kind.parse(text, tuple(dict.fromkeys([*kind.standard_operations, *operations])))


def _read(path: Path) -> str:
    if path.stat().st_size > MAX_LENGTH:
        raise UserError(f"it is over {MAX_LENGTH:,} bytes; save the genotype in a file of its own.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError("it is not UTF-8 text; save it as that.") from None
