"""Frozen, validated settings and presets. Needs no JAX."""
