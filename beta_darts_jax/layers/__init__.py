"""Convolution, normalisation, pooling and the candidate operations, plain and tuned."""
