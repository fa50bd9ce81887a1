"""NAS-Bench-201's table under the name that two experiments import."""

from beta_darts_jax.benchmarks.nasbench201 import LATENCY, Columns, write_columns
from beta_darts_jax.benchmarks.nasbench201 import NasBench201Table as Table

__all__ = ["LATENCY", "Columns", "Table", "write_columns"]
