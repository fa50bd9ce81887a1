"""NAS-Bench look-ups and importers. Needs no JAX, and look-ups need no NumPy."""
