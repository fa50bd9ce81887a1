"""Training a found network from scratch."""
