"""The pages that describe the code agree with it."""

import configparser
import inspect
import re

import beta_darts_jax as bd
from tests.docs.manual import PAGES, ROOT


def test_each_call_in_the_reference_has_its_functions_parameters_in_order():
    first_column = " ".join(re.findall(r"(?m)^\| ([^|]*)", PAGES["python"].prose))
    calls = dict(re.findall(r"`(\w+)\(([^`]*)\)`", first_column))
    functions = [name for name in bd.__all__ if name in calls and name.islower()]
    assert len(functions) > 25
    for name in functions:
        listed = re.findall(r"(?:^|, )(\w+)", calls[name])
        real = list(inspect.signature(getattr(bd, name)).parameters)
        assert listed == real[: len(listed)], name


def test_the_architecture_lists_every_layer_and_names_only_files_that_exist():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg", "utf-8")
    layers = re.findall(r"\w+", setup["importlinter:contract:layers"]["layers"])
    table = PAGES["architecture"].text.partition("\n## ")[0]
    assert re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| (`[^|]*)", table))) == layers
    for page in ("architecture", "extending"):
        for file in re.findall(r"`(\w+/[\w/]+\.py)`", PAGES[page].prose):
            assert (ROOT / "beta_darts_jax" / file).exists() or (ROOT / file).exists(), file
