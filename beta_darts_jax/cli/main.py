"""The `beta-darts` program: parses, calls one command, and turns mistakes into exit code 2."""

import argparse
import contextlib
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import tyro

from beta_darts_jax import __version__
from beta_darts_jax.cli.count import Count
from beta_darts_jax.cli.data import Data
from beta_darts_jax.cli.export import Export
from beta_darts_jax.cli.import_benchmark import ImportBenchmark
from beta_darts_jax.cli.lookup import Lookup
from beta_darts_jax.cli.predict import Predict
from beta_darts_jax.cli.report import Report
from beta_darts_jax.cli.running import Compare, Search, Train
from beta_darts_jax.config.functions import run_file
from beta_darts_jax.errors import UserError
from beta_darts_jax.reports.shards import RunsFailed

_DESCRIPTION = """Differentiable architecture search in JAX.

Every command takes --extension FILE.py, which runs a file that registers your own spaces, methods
or data sources."""
COMMANDS: dict[str, Callable[..., Any]] = {
    "data": Data,
    "search": Search,
    "train": Train,
    "export": Export,
    "predict": Predict,
    "compare": Compare,
    "report": Report,
    "lookup": Lookup,
    "count": Count,
    "import-benchmark": ImportBenchmark,
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments == ["--version"]:
        print(__version__)
        return 0
    about: Any = {"prog": "beta-darts", "description": _DESCRIPTION}
    return run_command(partial(tyro.extras.subcommand_cli_from_dict, COMMANDS, **about), arguments)


def run_command(parser: Callable[..., Any], arguments: list[str]) -> int:
    """Prints the result of the command that tyro's `parser` returns, and gives the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every console has α and ±.
    try:
        command = _parse(parser, _after_extensions(arguments))
        with _stdout_to_stderr():
            result = command.run()
        print(
            json.dumps(result.to_json()) if getattr(command, "json", False) else result, flush=True
        )
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, RunsFailed) else 2
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to carry on.", file=sys.stderr)
        return 130
    return 0


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keeps what libraries and users' functions print out of the result."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def _after_extensions(arguments: list[str]) -> list[str]:
    """Runs those files, since parsing checks the names that they add, and returns the rest."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--extension", action="append", default=[])
    try:
        given, rest = parser.parse_known_args(arguments)
    except argparse.ArgumentError:
        raise UserError("--extension needs a file, as in --extension mine.py") from None
    for file in given.extension:
        with _stdout_to_stderr():
            run_file(file)
    return rest


def _parse(parser: Callable[..., Any], arguments: list[str]) -> Any:
    """The chosen command. tyro's boxed complaints become one line."""
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return parser(args=arguments, config=(tyro.conf.DisallowNone,))
    except SystemExit as stop:
        if not stop.code:
            raise
        cause = stop.__context__
        while cause and not isinstance(cause, UserError):
            cause = cause.__context__
        lines = re.sub(r"\x1b\[[\d;]*m", "", complaint.getvalue()).splitlines()[1:]
        flat = " ".join(re.sub("[─│╰╯]", " ", " ".join(lines)).split())
        raise cause or UserError(flat) from None
