"""The PyTorch programs that the benchmark times, with one module for each operation."""
