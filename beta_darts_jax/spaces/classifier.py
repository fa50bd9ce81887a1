"""What supernets and stand-alone networks have in common."""

import dataclasses
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from beta_darts_jax.errors import UserError
from beta_darts_jax.layers.backend import LayerForm, default_form
from beta_darts_jax.layers.convolution import Conv
from beta_darts_jax.layers.normalization import BatchNorm, Mode
from beta_darts_jax.layers.operations import Operation


class Classifier(nn.Module):
    classes: int = 10
    channels: int = 16
    layers: int = 5
    form: LayerForm = dataclasses.field(default_factory=default_form)
    operations: tuple[Operation, ...] = ()
    """The user's own."""
    mixed_precision: bool = False
    """Activations in bfloat16. Weights, statistics and logits keep their type."""
    remat: bool = False
    """Keep only each cell's inputs for the backward pass, and compute the rest again."""
    micro_batch_size: int = 0
    """Passes take a larger batch in parts of this size, each with its own batch statistics."""

    stem_stride: int = 1
    """A power of two. Strided convolutions first divide the side of large images by it."""

    side_multiple: ClassVar[int] = 4

    @nn.nowrap
    def activations(self, images: jax.Array, mode: Mode) -> jax.Array:
        """Normalised images, checked, in the type to compute with, and through the strided stem."""
        if images.ndim != 4 or any(side % self.side_multiple for side in images.shape[1:3]):
            raise UserError(
                f"Images have shape {images.shape}; give [batch, height, width, channels] "
                f"with sides that are multiples of {self.side_multiple}."
            )
        if not jnp.issubdtype(images.dtype, jnp.floating):
            raise UserError(f"Images have type {images.dtype}; call `normalize` on them first.")
        if self.mixed_precision and self.form == "tuned" and jax.enable_x64.value:
            raise UserError('Under x64, mixed_precision needs form="plain"; give that or drop one.')
        x = jnp.asarray(images, jnp.bfloat16 if self.mixed_precision else float)
        for number in range(self.stem_stride.bit_length() - 1):
            x = Conv(x.shape[-1], self.channels, 3, self.form, 2, name=f"shrink_{number}")(x)
            x = nn.relu(BatchNorm(self.channels, name=f"shrink_{number}_norm")(x, mode))
        missing = [(0, -side % self.side_multiple) for side in x.shape[1:3]]
        return jnp.pad(x, [(0, 0), *missing, (0, 0)])
