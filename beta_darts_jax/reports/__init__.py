"""Tables and figures, made from run folders alone. Needs no JAX."""
