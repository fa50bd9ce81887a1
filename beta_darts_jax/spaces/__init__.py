"""Search spaces: each is a supernet with its choices and its derivation."""

from beta_darts_jax.spaces.nasbench201 import NasBench201
from beta_darts_jax.spaces.supernet import Supernet

SPACES: dict[str, type[Supernet]] = {"nasbench201": NasBench201}
