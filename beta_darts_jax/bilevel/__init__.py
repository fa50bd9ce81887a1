"""Differentiable search: the bi-level step and its parts."""
