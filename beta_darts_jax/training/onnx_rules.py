"""What each of JAX's primitives becomes in ONNX."""

import functools
import math
import string
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax.extend.core import JaxprEqn

from beta_darts_jax.errors import UserError
from beta_darts_jax.training.onnx_graph import (
    Graph,
    Layout,
    Tensor,
    Value,
    along,
    in_layout,
    long_axes,
)

Rule = Callable[..., Any]
"""`rule(graph, equation, *inputs)` gives the equation's output, or a list of them."""


def computed(equation: JaxprEqn, *constants: Any) -> Any:
    return jax.tree.map(np.asarray, equation.primitive.bind(*constants, **equation.params))


def require(equation: JaxprEqn, condition: object, case: str = "") -> None:
    if not condition:
        raise UserError(
            f"The network uses JAX's `{equation.primitive.name}`{f' {case}' * bool(case)}, which "
            "has no ONNX form here; use --format stablehlo, which takes any operation."
        )


def _shape(equation: Any) -> tuple[int, ...]:
    return equation.outvars[0].aval.shape


def _covering(inputs: Sequence[Value], axes: Sequence[int]) -> Layout:
    """The layout of the fullest tensor, with room for `axes`."""
    tensors = (each for each in inputs if isinstance(each, Tensor))
    layout = max(tensors, key=lambda each: len(long_axes(each.shape))).layout
    missing = [axis for axis in axes if axis not in layout]
    return (*(missing.pop(0) if axis is None and missing else axis for axis in layout), *missing)


def _elementwise(operator: str, graph: Graph, equation: Any, *inputs: Value, **extra: Any) -> Value:
    shape = _shape(equation)
    layout = _covering(inputs, long_axes(shape))
    spanned = {axis for each in inputs if isinstance(each, Tensor) for axis in each.layout}

    def operand(value: Value) -> Any:
        if isinstance(value, Tensor):
            return graph.arranged(value, layout)
        constant = in_layout(value, layout)
        for place, axis in enumerate(layout, 1):  # Undoes JAX's broadcasting.
            if axis in spanned and (constant == (first := constant.take([0], place))).all():
                constant = first
        return constant

    operator, operands = _simplified(operator, list(map(operand, inputs)))
    return Tensor.of(
        graph.add(operator, *operands, **extra) if operator else operands[0], shape, layout
    )


def _simplified(operator: str, operands: list[Any]) -> tuple[str, list[Any]]:
    """The spelling that runtimes fuse into a convolution, or no operator if nothing changes."""
    if operator in ("Add", "Mul", "Max", "Min") and isinstance(operands[0], np.ndarray):
        operands = operands[::-1]
    if len(operands) != 2 or not isinstance(constant := operands[1], np.ndarray):
        return operator, operands
    if operator == "Sub":
        return _simplified("Add", [operands[0], -constant])
    number = constant.item() if constant.size == 1 else None
    if (operator, number) in (("Add", 0), ("Mul", 1), ("Div", 1)):
        return "", operands[:1]
    if (operator, number) == ("Max", 0):
        return "Relu", operands[:1]
    if operator == "Min" and number is not None:
        return "Clip", [operands[0], "", constant.reshape(())]
    return operator, operands


def _cast(graph: Graph, equation: Any, x: Tensor) -> Value:
    if (dtype := equation.params["new_dtype"]) == equation.invars[0].aval.dtype:
        return x
    return _elementwise("Cast", graph, equation, x, to=onnx.helper.np_dtype_to_tensor_dtype(dtype))


def _select(graph: Graph, equation: Any, which: Value, *cases: Value) -> Value:
    require(equation, equation.invars[0].aval.dtype == bool, "with an integer index")
    return _elementwise("Where", graph, equation, which, *cases[::-1])


def _reshape(graph: Graph, equation: Any, x: Tensor) -> Value:
    require(equation, equation.params["dimensions"] is None, "in another order")
    shape = _shape(equation)
    before, after = long_axes(x.shape), long_axes(shape)
    if [x.shape[axis] for axis in before] == [shape[axis] for axis in after]:
        return x.relabelled(shape, dict(zip(before, after, strict=True)))
    if x.shape[before[-1]] == shape[after[-1]]:  # The channels can stay in front.
        before, after = ([axes[-1], *axes[:-1]] for axes in (before, after))
    name = graph.add("Reshape", graph.arranged(x, before), [0, *(shape[axis] for axis in after)])
    return Tensor.of(name, shape, after)


def _transpose(_: Graph, equation: Any, x: Tensor) -> Value:
    moves = {old: new for new, old in enumerate(equation.params["permutation"])}
    return x.relabelled(_shape(equation), moves)


def _broadcast(graph: Graph, equation: Any, x: Tensor) -> Value:
    shape, moves = _shape(equation), dict(enumerate(equation.params["broadcast_dimensions"]))
    lengths = {moves[axis]: length for axis, length in enumerate(x.shape)}
    x = x.relabelled(tuple(lengths.get(axis, 1) for axis in range(len(shape))), moves)
    if x.shape == shape:
        return x
    layout = _covering([x], long_axes(shape))
    name = graph.add("Expand", graph.arranged(x, layout), [1, *along(layout, shape)])
    return Tensor.of(name, shape, layout)


def _slice(graph: Graph, equation: Any, x: Tensor) -> Value:
    shape, names = _shape(equation), ("start_indices", "limit_indices", "strides")
    if not (axes := [axis for axis in long_axes(x.shape) if shape[axis] != x.shape[axis]]):
        return x
    bounds = (equation.params[name] or [1] * len(shape) for name in names)
    starts, ends, steps = ([each[axis] for axis in axes] for each in bounds)
    name = graph.add("Slice", x.name, starts, ends, list(map(x.position, axes)), steps)
    return Tensor.of(name, shape, x.layout)


def _pad(graph: Graph, equation: Any, x: Value, filling: Value) -> Value:
    shape, (before, after, between) = (
        _shape(equation),
        np.transpose(equation.params["padding_config"]),
    )
    require(equation, not isinstance(filling, Tensor), "with a computed value")
    require(equation, not between.any(), "between pixels")
    if not (before.any() or after.any()):
        return x
    layout = _covering([x], sorted({*long_axes(shape), *long_axes(x.shape)}))
    margins = [0, *along(layout, before, 0), 0, *along(layout, after, 0)]
    return Tensor.of(graph.add("Pad", graph.arranged(x, layout), margins, filling), shape, layout)


def _concatenate(graph: Graph, equation: Any, *parts: Value) -> Value:
    shape, axis = _shape(equation), equation.params["dimension"]
    layout = _covering(parts, [axis])
    names = (graph.arranged(part, layout) for part in parts)
    return Tensor.of(graph.add("Concat", *names, axis=1 + layout.index(axis)), shape, layout)


def _pick(graph: Graph, equation: Any, x: Tensor, *indices: Value) -> Value:
    """For a primitive that only moves entries: it is run on their numbers, to see where they go."""
    require(equation, not any(isinstance(i, Tensor) for i in indices), "with computed indices")
    shape, count = _shape(equation), math.prod(x.shape)
    numbers = computed(equation, np.arange(count, dtype=np.int32).reshape(x.shape), *indices)
    flat = graph.add("Flatten", graph.arranged(x, range(len(x.shape))))
    return Tensor.of(graph.add("Gather", flat, numbers, axis=1), shape, range(len(shape)))


def _reduce(operator: str, graph: Graph, equation: Any, x: Tensor) -> Value:
    axes = equation.params["axes"]
    if places := [x.position(axis) for axis in axes if axis in x.layout]:
        x = Tensor(graph.add(operator, x.name, places), x.shape, x.layout)
    kept = (axis for axis in range(len(x.shape)) if axis not in axes)
    return x.relabelled(_shape(equation), {old: new for new, old in enumerate(kept)})


def _convolve(graph: Graph, equation: Any, x: Value, kernel: Any) -> Value:
    settings = equation.params
    (batch, *source), filters, (_, *target) = settings["dimension_numbers"]
    require(equation, not isinstance(kernel, Tensor), "with a computed kernel")
    require(equation, max(settings["lhs_dilation"]) == 1, "as a transposed convolution")
    require(equation, x.shape[batch] == 1, "on a reshaped batch")
    name = graph.add(
        *("Conv", graph.arranged(x, source), kernel.transpose(filters)),
        strides=settings["window_strides"],
        pads=np.transpose(settings["padding"]).ravel().tolist(),
        dilations=settings["rhs_dilation"],
        group=settings["feature_group_count"],
    )
    return Tensor.of(name, _shape(equation), target)


def _pool(operator: str, graph: Graph, equation: Any, x: Tensor) -> Value:
    settings, shape = equation.params, _shape(equation)
    sizes, strides = settings["window_dimensions"], settings["window_strides"]
    before, after = np.transpose(settings["padding"]).tolist()
    dilations = *settings["base_dilation"], *settings["window_dilation"]
    require(equation, max(dilations) == 1, "with dilation")
    slid = [a for a in range(len(shape)) if sizes[a] * strides[a] + before[a] + after[a] > 1]
    others = [axis for axis in long_axes(shape) if axis not in slid]
    layout: Layout = (*others, *slid) if others else (None, *slid)
    is_sum = operator == "AveragePool"
    name = graph.add(
        *(operator, graph.arranged(x, layout)),
        kernel_shape=along(layout[1:], sizes),
        strides=along(layout[1:], strides),
        pads=along(layout[1:], before, 0) + along(layout[1:], after, 0),
        count_include_pad=1 if is_sum else None,
    )
    name = graph.add("Mul", name, np.float32(math.prod(sizes))) if is_sum else name
    return Tensor.of(name, shape, layout)


def _contract(graph: Graph, equation: Any, *inputs: Value) -> Value:
    """`dot_general`, with a letter for each axis as in an einsum."""
    (summed, paired), shape = equation.params["dimension_numbers"], _shape(equation)
    letters = iter(string.ascii_lowercase)
    left, right = ([next(letters) for _ in each.shape] for each in inputs)
    for ours, theirs in zip((*summed[0], *paired[0]), (*summed[1], *paired[1]), strict=True):
        right[theirs] = left[ours]
    result = [left[axis] for axis in paired[0]]
    result += [letter for letter in left + right if (letter in left) != (letter in right)]
    terms = [(inputs[0], left), (inputs[1], right)]
    (x, own), (weights, others) = terms if isinstance(inputs[0], Tensor) else terms[::-1]

    read = [letter for letter in own if letter not in result]
    made = [letter for letter in others if letter not in own]
    sides = [own[axis] for axis in long_axes(x.shape) if own[axis] not in read]
    is_dense = len(read) == len(made) == 1 and len(sides) <= 2 and not {*sides} & {*others}
    if isinstance(weights, np.ndarray) and is_dense:  # As a convolution, its neighbours fuse.
        spare = [None] * (2 - len(sides))
        kernel = in_layout(weights, (*map(others.index, made + read), None, None))[0]
        name = graph.add("Conv", graph.arranged(x, [*map(own.index, read + sides), *spare]), kernel)
        return Tensor.of(name, shape, [*map(result.index, made + sides), *spare])
    names = (graph.arranged(each, range(len(each.shape))) for each in inputs)
    formula = "z{},z{}->z{}".format(*map("".join, (left, right, result)))
    return Tensor.of(graph.add("Einsum", *names, equation=formula), shape, range(len(shape)))


def _split(settings: Any, x: jax.Array) -> list[jax.Array]:
    ends = np.cumsum([0, *settings["sizes"]]).tolist()
    return [jax.lax.slice_in_dim(x, *pair, axis=settings["axis"]) for pair in pairwise(ends)]


def _unstack(settings: Any, x: jax.Array) -> list[jax.Array]:
    axis = settings["axis"]
    return [jax.lax.index_in_dim(x, index, axis, False) for index in range(x.shape[axis])]


def _stack(settings: Any, *parts: jax.Array) -> jax.Array:
    axis = settings["axis"]
    return jnp.concatenate([jnp.expand_dims(part, axis) for part in parts], axis)


CALLS = {"jit": "jaxpr", "pjit": "jaxpr", "remat2": "jaxpr"} | dict.fromkeys(
    ["closed_call", "custom_jvp_call", "custom_vjp_call"], "call_jaxpr"
)
"""Primitives that wrap a computation, and the parameter that holds it."""
FORMULAS: dict[str, Callable[..., Any]] = {
    "copy": lambda _, x: x,
    "stop_gradient": lambda _, x: x,
    "square": lambda _, x: x * x,
    "integer_pow": lambda settings, x: x ** float(settings["y"]),
    "rsqrt": lambda _, x: 1 / jnp.sqrt(x),
    "exp2": lambda _, x: jnp.exp(math.log(2) * x),
    "expm1": lambda _, x: jnp.exp(x) - 1,
    "log1p": lambda _, x: jnp.log(1 + x),
    "erfc": lambda _, x: 1 - jax.lax.erf(x),
    "is_finite": lambda _, x: abs(x) < np.inf,
    "ne": lambda _, x, y: ~(x == y),
    "clamp": lambda _, low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "squeeze": lambda settings, x: x.reshape(np.delete(x.shape, settings["dimensions"]).tolist()),
    "split": _split,
    "stack": _stack,
    "unstack": _unstack,
}
"""Primitives in terms of others."""
_ELEMENTWISE = {
    name: name.capitalize()
    for name in (
        *("add", "sub", "mul", "div", "pow", "max", "min", "neg", "abs", "sign", "floor", "ceil"),
        *("sqrt", "exp", "log", "sin", "cos", "tanh", "erf", "and", "or", "not"),
    )
}
_ELEMENTWISE |= {"add_any": "Add", "logistic": "Sigmoid", "eq": "Equal", "lt": "Less"}
_ELEMENTWISE |= {"gt": "Greater", "le": "LessOrEqual", "ge": "GreaterOrEqual"}
RULES: dict[str, Rule] = {
    **{name: functools.partial(_elementwise, operator) for name, operator in _ELEMENTWISE.items()},
    **dict.fromkeys(["gather", "dynamic_slice", "rev", "tile"], _pick),
    "convert_element_type": _cast,
    "select_n": _select,
    "reshape": _reshape,
    "transpose": _transpose,
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "pad": _pad,
    "concatenate": _concatenate,
    "reduce_sum": functools.partial(_reduce, "ReduceSum"),
    "reduce_max": functools.partial(_reduce, "ReduceMax"),
    "reduce_min": functools.partial(_reduce, "ReduceMin"),
    "reduce_window_sum": functools.partial(_pool, "AveragePool"),
    "reduce_window_max": functools.partial(_pool, "MaxPool"),
    "conv_general_dilated": _convolve,
    "dot_general": _contract,
}
