"""Image sets: readers, splits and augmentation. Only `batches` needs JAX."""
