"""The LSTM that writes a cell, one decision after another (Guo et al., 2020).

A decision is a token: one of the source nodes or, after those, a position in the order in which
the operations open. −1 stands for a decision of an absent node.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

Parameters = dict[str, jax.Array]
_CLOSED = -1e30  # A logit of −∞ would make the entropy 0 × ∞.
_INITIAL_RANGE = 0.1


@dataclasses.dataclass(frozen=True)
class Controller:
    """One independent LSTM for each kind of cell. Parameters and tokens lead with that axis.

    Each node decides the sources of its inputs, where there is a choice, and then their operations.
    """

    slots: tuple[tuple[tuple[int, ...], ...], ...]
    """Those of a `SampledSupernet`."""
    operations: int
    cells: int = 1
    hidden: int = 128

    def init(self, key: jax.Array) -> Parameters:
        hidden = self.hidden
        shapes = {
            "embedding": (self._sources + self.operations, hidden),
            "lstm_input": (hidden, 4 * hidden),
            "lstm_hidden": (hidden, 4 * hidden),
            "lstm_bias": (4 * hidden,),
            "op_kernel": (hidden, self.operations),
            "op_bias": (self.operations,),
        }
        if self._sources:
            shapes |= {"w1": (hidden, hidden), "w2": (hidden, hidden), "v": (hidden,)}
        sizes = [self.cells * math.prod(shape) for shape in shapes.values()]
        values = _INITIAL_RANGE * jax.random.uniform(key, (sum(sizes),), minval=-1)
        parts = zip(shapes.items(), jnp.split(values, np.cumsum(sizes)[:-1]), strict=True)
        return {name: part.reshape(self.cells, *shape) for (name, shape), part in parts}

    def allowed(self, operations: ArrayLike, nodes: ArrayLike) -> jax.Array:
        """Each decision's tokens, [decisions, tokens], while that many of each are open."""
        node, _, sources = self._decisions.T[..., None]
        token = jnp.arange(self._sources + self.operations)[None]
        is_open = (token >= self._sources) & (token < self._sources + operations)
        return jnp.where(sources, token < sources, is_open) & (node < nodes)

    def sample(self, parameters: Parameters, key: jax.Array, allowed: jax.Array) -> jax.Array:
        """Tokens, [cells, decisions]."""
        noise = jax.random.gumbel(key, (self.cells, *allowed.shape))
        return self._unroll(parameters, allowed, lambda log_p, x: (log_p + x).argmax(), noise)[0]

    def sample_uniformly(self, key: jax.Array, allowed: jax.Array) -> jax.Array:
        logits, shape = jnp.where(allowed, 0, _CLOSED), (self.cells, len(allowed))
        return jnp.where(allowed.any(1)[None], jax.random.categorical(key, logits, shape=shape), -1)

    def likeliest(self, parameters: Parameters, allowed: jax.Array) -> jax.Array:
        """The most probable token of each decision in turn."""
        return self._unroll(parameters, allowed, lambda log_p, _: log_p.argmax())[0]

    def assess(
        self, parameters: Parameters, tokens: jax.Array, allowed: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The log-probability of `tokens`, and the summed entropy of their decisions."""
        _, log_p, entropy = self._unroll(parameters, allowed, lambda _, token: token, tokens)
        return log_p.sum(), entropy.sum()

    def picks(self, tokens: jax.Array, order: jax.Array) -> jax.Array:
        """Each cell's picks for a `Sample`. `order` holds the options as they open."""
        _, slot, sources = self._decisions.T
        inputs = [rows for node in self.slots for rows in node]
        source = jnp.zeros((self.cells, len(inputs)), int)
        source = source.at[:, slot[sources > 0]].set(tokens[:, sources > 0].clip(0))
        rows = [jnp.array(rows)[source[:, index]] for index, rows in enumerate(inputs)]
        position = tokens[:, sources == 0] - self._sources
        options = jnp.where(position < 0, -1, order[position.clip(0)])
        return jnp.stack([jnp.stack(rows, 1), options], 2)

    @functools.cached_property
    def _decisions(self) -> np.ndarray:
        """For each, its node, its slot, and the number of sources or 0 for an operation."""
        decisions, first = [], 0
        for node, inputs in enumerate(self.slots):
            own = [(node, slot, len(rows)) for slot, rows in enumerate(inputs, first)]
            decisions += [each for each in own if each[2] > 1] + [(*each[:2], 0) for each in own]
            first += len(inputs)
        return np.array(decisions)

    @property
    def _sources(self) -> int:
        return int(self._decisions[:, 2].max())

    def _unroll(
        self, parameters: Parameters, allowed: jax.Array,
        choose: Callable[[jax.Array, Any], jax.Array], hints: jax.Array | None = None,
    ) -> tuple[jax.Array, jax.Array, jax.Array]:  # fmt: skip
        """The token, `choose(log_probabilities, hint)`, its log-probability and the entropy."""

        def one_cell(own: Parameters, hints: jax.Array | None) -> Any:
            def decide(carry: Any, given: Any) -> Any:
                (previous, *state), (allowed, hint) = carry, given
                memory, output = _lstm(own, previous, *state)
                log_p = jax.nn.log_softmax(jnp.where(allowed, self._logits(own, output), _CLOSED))
                token = jnp.where(allowed.any(), choose(log_p, hint), -1)
                entropy = -jnp.sum(jnp.exp(log_p) * log_p, where=allowed)
                found = token, jnp.where(token < 0, 0, log_p[token]), entropy
                return (own["embedding"][token], memory, output), found

            return jax.lax.scan(decide, (jnp.zeros(self.hidden),) * 3, (allowed, hints))[1]

        return jax.vmap(one_cell)(parameters, hints)

    def _logits(self, own: Parameters, output: jax.Array) -> jax.Array:
        """Attention over the embeddings of the sources, then a dense layer for the operations."""
        of_operations = output @ own["op_kernel"] + own["op_bias"]
        if not self._sources:
            return of_operations
        keys = own["embedding"][: self._sources] @ own["w1"]
        return jnp.append(jnp.tanh(keys + (output @ own["w2"])[None]) @ own["v"], of_operations)


def _lstm(
    own: Parameters, x: jax.Array, memory: jax.Array, output: jax.Array
) -> tuple[jax.Array, jax.Array]:
    gates = x @ own["lstm_input"] + output @ own["lstm_hidden"] + own["lstm_bias"]
    admit, keep, candidate, reveal = jnp.split(gates, 4)
    memory = jax.nn.sigmoid(keep) * memory + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
    return memory, jax.nn.sigmoid(reveal) * jnp.tanh(memory)
