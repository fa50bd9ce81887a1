"""From a traced JAX function of one image to ONNX, an equation at a time.

Whatever does not depend on the image is computed here, and becomes a constant.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from beta_darts_jax.training.onnx_graph import (
    Graph,
    Tensor,
    Value,
)
from beta_darts_jax.training.onnx_rules import CALLS, FORMULAS, RULES, computed, require


def to_onnx(
    function: Callable[[jax.Array], Mapping[str, jax.Array]],
    source: str,
    image_shape: tuple[int, ...],
    title: str,
) -> onnx.ModelProto:
    """A model that applies `function` to each uint8 image of a batch, and names its results."""
    image = jax.ShapeDtypeStruct(image_shape, np.uint8)
    traced, results = jax.make_jaxpr(function, return_shape=True)(image)
    graph = Graph(source, image_shape)
    outputs = jax.tree.unflatten(jax.tree.structure(results), _run(graph, traced, [graph.images]))
    return graph.model(outputs, title)


def _run(graph: Graph, traced: ClosedJaxpr | Jaxpr, inputs: Sequence[Value]) -> list[Value]:
    jaxpr: Any = getattr(traced, "jaxpr", traced)
    constants = map(np.asarray, getattr(traced, "consts", ()))
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

    def read(atom: Any) -> Value:
        is_literal = isinstance(atom, Literal)
        return np.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]

    for equation in _needed(jaxpr):
        outputs = _convert(graph, equation, list(map(read, equation.invars)))
        values.update(zip(equation.outvars, jax.tree.leaves(outputs), strict=True))
    return list(map(read, jaxpr.outvars))


def _needed(jaxpr: Jaxpr) -> list[JaxprEqn]:
    needed, equations = {id(each) for each in jaxpr.outvars}, []
    for equation in reversed(jaxpr.eqns):
        if not needed.isdisjoint(map(id, equation.outvars)):
            needed.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]


def _convert(graph: Graph, equation: JaxprEqn, inputs: list[Value]) -> Any:
    name = equation.primitive.name
    if name in CALLS:
        return _run(graph, equation.params[CALLS[name]], inputs)
    if not any(isinstance(each, Tensor) for each in inputs):
        return computed(equation, *inputs)
    if name in FORMULAS:
        formula = functools.partial(FORMULAS[name], equation.params)
        return _run(graph, jax.make_jaxpr(formula)(*(v.aval for v in equation.invars)), inputs)
    require(equation, name in RULES)
    return RULES[name](graph, equation, *inputs)
