"""Images whose normalisation and activation are left to whoever reads them."""

from typing import Any, Literal

import jax
from flax import struct

from beta_darts_jax.layers.normalization import EPSILON, normalized

Activation = Literal["identity", "relu", "relu6", "swish"]


@struct.dataclass
class Pending:
    """On a CPU the reader applies both while the image is in the cache, so it is stored once."""

    values: Any
    moments: Any = None
    """The mean and variance, [2, channels]. None, like the next two, for no normalisation."""
    scale: Any = None
    bias: Any = None
    activation: Activation = struct.field(pytree_node=False, default="identity")
    epsilon: float = struct.field(pytree_node=False, default=EPSILON)

    def applied(self) -> jax.Array:
        """In the plain form."""
        x = self.values
        if self.moments is not None:
            x = normalized(x, self.moments, self.scale, self.bias, self.epsilon)
        return getattr(jax.nn, self.activation)(x)
