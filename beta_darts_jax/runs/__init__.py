"""The one driver: seeds, checkpoints, progress and memory, for any program of steps."""
