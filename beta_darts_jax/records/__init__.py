"""The run folder's format: writing and reading. Needs no JAX and executes nothing."""
