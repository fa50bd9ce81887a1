"""Containers that other people's data comes in, read as data only. Needs no JAX."""
