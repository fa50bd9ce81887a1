"""The command line of a script that lists a paper's tables."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import tyro

from beta_darts_jax.cli.main import run_command
from beta_darts_jax.cli.running import Running
from beta_darts_jax.config.reproduction import ReproductionConfig

if TYPE_CHECKING:
    from beta_darts_jax.reproduction.tables import Table


def run_script(file: str, tables: Sequence[Table]) -> NoReturn:
    """Parses the arguments, and exits. The paper's figures lie in `published/`, beside `file`."""

    @dataclasses.dataclass(frozen=True)
    class Script(Running):
        config: Annotated[ReproductionConfig, tyro.conf.arg(name="")]

        def run(self) -> Any:
            from beta_darts_jax.reproduction.running import reproduce

            return reproduce(tables, self.config, self.where, Path(file).with_name("published"))

    def parse(**options: Any) -> Script:
        return tyro.cli(Script, description="\n".join(each.title for each in tables), **options)

    sys.exit(run_command(parse, sys.argv[1:]))
