"""Search spaces: each is a supernet with its derivation, and the network of a found genotype."""

from beta_darts_jax.spaces.darts import Darts
from beta_darts_jax.spaces.darts_network import DartsNetwork
from beta_darts_jax.spaces.mobilenet import MobileNet, MobileNetNetwork
from beta_darts_jax.spaces.nasbench1shot1 import NasBench1Shot1
from beta_darts_jax.spaces.nasbench201 import NasBench201, NasBench201Network
from beta_darts_jax.spaces.network import Network
from beta_darts_jax.spaces.supernet import Supernet

SUPERNETS: dict[str, type[Supernet]] = {
    "nasbench201": NasBench201,
    "darts": Darts,
    **{f"nasbench1shot1-{number}": NasBench1Shot1 for number in (1, 2, 3)},
    "mobilenet": MobileNet,
}
NETWORKS: dict[str, type[Network]] = {
    "nasbench201": NasBench201Network,
    "darts": DartsNetwork,
    "mobilenet": MobileNetNetwork,
}
