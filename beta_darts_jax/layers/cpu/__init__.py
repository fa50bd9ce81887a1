"""CPU kernels, written in Python, compiled by LLVM and called through `jax.ffi`."""
