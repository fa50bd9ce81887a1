"""Search spaces: each is a supernet with its choices and its derivation."""

from typing import Any

from beta_darts_jax.config.search import Form, SearchConfig
from beta_darts_jax.spaces.nasbench201 import NasBench201
from beta_darts_jax.spaces.supernet import Supernet

SPACES: dict[str, type[Supernet]] = {"nasbench201": NasBench201}


def build_supernet(config: SearchConfig, classes: int, form: Form) -> Supernet:
    """That of a resolved config whose functions are loaded."""
    names = "channels", "layers", "operations", "channel_groups"
    sizes: dict[str, Any] = {name: getattr(config, name) for name in names}
    return SPACES[config.space](classes=classes, form=form, **sizes)
