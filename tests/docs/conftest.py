import runpy
import sys

import pytest

from beta_darts_jax.api.extensions import _TABLES, extensions
from beta_darts_jax.cli import main as cli
from tests.docs.manual import ROOT


@pytest.fixture(autouse=True)
def forgetting_extensions():
    yield
    for kind, entries in extensions().items():
        for name in entries:
            del _TABLES[kind][name]


@pytest.fixture
def launch():
    """Starts `beta-darts` or a script in this process, and returns its exit code.

    The real parser reads the words, and what `instead` makes of its command is run.
    """

    def start(words, instead):
        parse = cli._parse
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cli, "_parse", lambda *given: instead(parse(*given)))
            try:
                if words[0] == "beta-darts":
                    return cli.main(words[1:])
                patch.setattr(sys, "argv", words[1:])
                patch.syspath_prepend((ROOT / words[1]).parent)
                runpy.run_path(str(ROOT / words[1]), run_name="__main__")
            except SystemExit as stop:
                return stop.code
        return 0

    return start
