"""`register_space`, `register_method` and `register_source`."""

import dataclasses
import re
from pathlib import Path
from typing import Any, get_args

from beta_darts_jax.config.checks import OneOf, registered
from beta_darts_jax.config.functions import first_line
from beta_darts_jax.config.methods import METHODS
from beta_darts_jax.config.resolving import unmet_needs
from beta_darts_jax.config.search import SearchConfig
from beta_darts_jax.config.shared import IMAGENET, SAMPLE, Official, RunConfig
from beta_darts_jax.config.spaces import SPACES, Space
from beta_darts_jax.data.readers import READERS, Reader
from beta_darts_jax.errors import UserError

Extensions = dict[str, dict[str, Any]]
"""For each kind, its entries by name."""

_TABLES: Extensions = {"space": SPACES, "method": METHODS, "source": READERS}
_BUILT_IN = {kind: set(table) for kind, table in _TABLES.items()}
_BUILT_IN["source"] |= {SAMPLE, IMAGENET, *get_args(Official)}
_NOT_DEFAULTS = {"method", "preset", "image_size", *(f.name for f in dataclasses.fields(RunConfig))}
_DEFAULTS = [n for n, v in vars(SearchConfig()).items() if v is None and n not in _NOT_DEFAULTS]
"""The settings that a method or a space may fill in."""


def register_space(
    genotype: Any, supernet: type, network: type | None = None, **fields: Any
) -> None:
    """Adds the space that `genotype.space` names.

    Args:
        genotype: A subclass of `Chain`, or any class that is an `Architecture`.
        supernet: A subclass of `Supernet`.
        network: A subclass of `Network`, if genotypes can be trained.
        **fields: Those of `Space`: `lambda_max`, `defaults` with layers and epochs, and any others.
    """
    if not getattr(genotype, "scales", None):
        raise UserError(f"{genotype!r:.80} has no scales; name a network to count its size at.")
    parts: dict[str, Any] = {"genotype": genotype, "supernet": supernet, "network": network}
    space = Space(operations=tuple(genotype.standard_operations), **parts, **fields)
    for name in {"layers", "epochs"} - space.defaults.keys():
        raise UserError(f"The defaults of {genotype.space} lack {name}; add it.")
    _check_defaults(f"a default of {genotype.space}", space.defaults, "micro_batch_size")
    _add("space", genotype.space, space)


def register_method(name: str, like: str = "darts", **settings: Any) -> None:
    """Adds a method: `like`, with other values for some fields of `SearchConfig`.

    Its regularizer, weight_loss, relaxation, perturbation and hypergradient may be your functions.
    """
    base = METHODS[registered("like", like, METHODS)]
    _check_defaults(f"a setting of {name}", settings)
    needs = unmet_needs(vars(SearchConfig(method=like, **settings)))
    for setting in settings.keys() & needs.keys() - {"regularized"}:  # That depends on the space.
        raise UserError(f"{setting} has no effect on {name}, because it needs {needs[setting]}.")
    _add(
        "method", name, base | {each: getattr(SearchConfig(**settings), each) for each in settings}
    )


def register_source(name: str, read: Reader) -> None:
    """Makes `data="NAME:ARGUMENT"` mean the images of `read(argument, data_dir)`.

    It returns a path or arrays, as `data=` takes them, and they then count as your own images.
    """

    def explained(argument: str, data_dir: Path | None) -> Any:
        try:
            return read(argument, data_dir)
        except UserError:
            raise
        except Exception as error:
            cause = first_line(error)
            raise UserError(f"The reader of {name}:{argument} failed ({cause}).") from error

    _add("source", name, explained)


def extensions() -> Extensions:
    """What this process has registered, for another to `adopt`."""
    return {
        kind: {name: entry for name, entry in table.items() if name not in _BUILT_IN[kind]}
        for kind, table in _TABLES.items()
    }


def adopt(others: Extensions) -> None:
    for kind, entries in others.items():
        _TABLES[kind].update(entries)


def _check_defaults(subject: str, settings: Any, *also: str) -> None:
    for setting in settings:
        OneOf([*_DEFAULTS, *also]).check(subject, setting)


def _add(kind: str, name: str, entry: Any) -> None:
    """Registering a name again replaces the entry, as rerunning a notebook needs."""
    if not re.fullmatch(r"[a-z][a-z0-9+_-]{1,39}", str(name)):
        raise UserError(
            f"A {kind} is called {name!r:.60}; use 2 to 40 small letters, digits, +, - and _."
        )
    if name in _BUILT_IN[kind]:
        raise UserError(f"The {kind} {name} is built in; give yours another name.")
    _TABLES[kind][name] = entry
