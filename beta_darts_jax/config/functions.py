"""Users' own functions as settings."""

import dataclasses
import functools
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beta_darts_jax.errors import UserError

if TYPE_CHECKING:
    Function = str | Callable[..., Any]
else:
    Function = str  # What the command line's parser should see.


@dataclasses.dataclass(frozen=True)
class Probed:
    """A user's function with a hash of what it does.

    JAX caches by equality, so one that reads a global is compiled again when the global changes.
    """

    function: Callable[..., Any]
    fingerprint: str

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @property
    def identity(self) -> str:
        """As it stands among a run's settings."""
        return f"function {self.fingerprint}"

    def __str__(self) -> str:
        return name_of(self.function)


def name_of(function: Function) -> str:
    """What results call a function, or a reference to one. It is in lower case, like genotypes."""
    while isinstance(function, Probed | functools.partial):
        function = function.function if isinstance(function, Probed) else function.func
    if isinstance(function, str):
        return function.rpartition(":")[2].lower()
    return getattr(function, "__name__", type(function).__name__).lower()


def check_function(setting: str, value: object, built_in: tuple[str, ...] = ()) -> None:
    if not (callable(value) or value in built_in or (isinstance(value, str) and ".py:" in value)):
        choices = "".join(f"{name}, " for name in built_in) + "or " * bool(built_in)
        raise UserError(f"{setting} is {value!r:.80}; give {choices}a function as FILE.py:NAME.")


def load_function(reference: Function) -> Callable[..., Any]:
    """The function itself. For `FILE.py:NAME` that runs the file, as an import would."""
    if not isinstance(reference, str):
        return reference.function if isinstance(reference, Probed) else reference
    file, _, name = reference.rpartition(":")
    function = run_file(file).get(name)
    if not callable(function):
        raise UserError(f"{file} defines no function {name!r}.")
    return function


def run_file(file: str) -> dict[str, Any]:
    """What a user's file defines. It runs again only once it has changed."""
    path = Path(file).expanduser().resolve()
    try:
        return _run_once(path, path.read_bytes())
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else f"{first_line(error)}."
        raise UserError(f"Cannot load {file}: {cause}") from error


def first_line(error: Exception) -> str:
    message = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {message:.200}"


@functools.cache
def _run_once(path: Path, _source: bytes) -> dict[str, Any]:
    sys.path.append(str(path.parent))  # So that it can import its neighbours, as a script can.
    return runpy.run_path(str(path))
