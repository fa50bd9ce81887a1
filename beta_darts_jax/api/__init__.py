"""What the command line does, as functions. JAX is imported only when there are steps to take."""
