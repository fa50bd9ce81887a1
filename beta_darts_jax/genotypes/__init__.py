"""Genotypes: parsing, printing, counting and drawing. Needs no JAX."""
