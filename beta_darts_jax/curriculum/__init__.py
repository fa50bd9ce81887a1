"""CNAS: a controller that samples cells from a space that grows in stages."""
