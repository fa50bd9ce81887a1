"""The machine code between XLA and a kernel: it spreads a call's parts over XLA's thread pool.

It speaks the C interface in jaxlib's `xla/ffi/api/c_api.h`, whose structures are read here as
arrays of 64-bit words.
"""

import contextlib
import dataclasses
import itertools
import math
import mmap
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from llvmlite import ir

from beta_darts_jax.layers.cpu.tracing import BFLOAT16, BUILDER, INT, POINTER, Tensor, Value

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
PARTS = min(_CORES or 1, 16)
"""How many parts, each a task for one thread, a batch is divided into."""

API_VERSION = (0, 3)
WORDS = {
    "CallFrame": {"extension_start": 1, "api": 2, "ctx": 3, "args": 9, "rets": 14, "future": 21},
    "Buffer": {"data": 3, "dims": 5},
    "Metadata_Extension": {"metadata": 3},
    "Metadata": {"version": 3, "traits": 4},
    "Api": {
        "Error_Destroy": 8,
        "ThreadPool_Schedule": 17,
        "Future_Create": 19,
        "Future_SetAvailable": 20,
    },
}
"""Where each field lies in its `XLA_FFI_` structure."""

# The tasks of one call share a record at the start of its scratch buffer. It ends with the address
# and the length of each array.
_API, _FUTURE, _STARTED, _ARRIVED, _FINISHED, _BUFFERS = range(6)
_RECORD_BYTES = 1024
_ELEMENTS = {"bfloat16": BFLOAT16, "float32": ir.FloatType(), "float64": ir.DoubleType()}
_CACHE_LINE, _HUGE_PAGE = 64, 2**21


@dataclasses.dataclass
class Part:
    """One thread's share of a call: images `start` to `stop`, and private working memory."""

    index: Value
    batch: int
    element: ir.Type
    itemsize: int
    vector_bytes: int
    record: ir.Value
    memory: ir.Value
    used_bytes: int = 0

    @property
    def start(self) -> Value:
        return self.index * self.batch // PARTS

    @property
    def stop(self) -> Value:
        return (self.index + 1) * self.batch // PARTS

    @property
    def vector_width(self) -> int:
        return self.vector_bytes // self.itemsize

    def scratch(self, *shape: int) -> Tensor:
        """Reserves an uninitialised array."""
        start = _offset(self.memory, self.used_bytes)
        self.used_bytes += _CACHE_LINE * math.ceil(math.prod(shape) * self.itemsize / _CACHE_LINE)
        return Tensor(start, self.element, shape)

    def after_all(self) -> contextlib.AbstractContextManager[object]:
        """A block that only the last part to reach it runs. A kernel may have one, at its end."""
        return _if_last(self.record, _ARRIVED)


@dataclasses.dataclass(frozen=True)
class Signature:
    """A kernel and all that it is specialised to."""

    kernel: Callable[..., object]
    options: tuple[tuple[str, object], ...]
    structure: Any
    """Of the kernel's positional arguments, as a pytree of `inputs` and then `outputs`."""
    inputs: Sequence[jax.ShapeDtypeStruct]
    outputs: Sequence[jax.ShapeDtypeStruct]


def trace_handler(signature: Signature, vector_bytes: int) -> tuple[str, int]:
    """LLVM code that defines `handler`, and the size of the scratch buffer, its last result."""
    arrays, module = [*signature.inputs, *signature.outputs], ir.Module()
    assert 8 * (_BUFFERS + 2 * len(arrays)) <= _RECORD_BYTES
    batch, dtype = arrays[0].shape[0], jax.numpy.promote_types(arrays[0].dtype, "float32")
    with _function(module, "work", POINTER, INT, POINTER) as work:
        record, index, memory = work.args
        element = _ELEMENTS[dtype.name]
        part = Part(Value(index), batch, element, dtype.itemsize, vector_bytes, record, memory)
        tensors = [
            Tensor(
                _read(record, _BUFFERS + 2 * n),
                _ELEMENTS[array.dtype.name],
                array.shape,
                Value(_read(record, _BUFFERS + 2 * n + 1, INT)),
            )
            for n, array in enumerate(arrays)
        ]
        signature.kernel(part, *signature.structure.unflatten(tensors), **dict(signature.options))
    _define_handler(_define_task(work, part.used_bytes), signature)
    return str(module), _RECORD_BYTES + PARTS * part.used_bytes


def _define_task(work: ir.Function, part_bytes: int) -> ir.Function:
    """A task takes the next part. The last one to finish tells XLA that the results are ready."""
    with _function(work.module, "task", POINTER) as task:
        builder, (record,) = BUILDER.get(), task.args
        index = builder.atomic_rmw("add", _word(record, _STARTED), INT(1), "acq_rel")
        memory = _offset(record, Value(index) * part_bytes + _RECORD_BYTES)
        builder.call(work, [record, index, memory])
        with _if_last(record, _FINISHED):
            _call_xla(_read(record, _API), "Future_SetAvailable", _read(record, _FUTURE))
    return task


def _define_handler(task: ir.Function, signature: Signature) -> None:
    """The entry point: answers XLA's query for metadata, or starts one task for each part."""
    with _function(task.module, "handler", POINTER) as handler:
        builder, (frame,), fields = BUILDER.get(), handler.args, WORDS["CallFrame"]
        extension = _read(frame, fields["extension_start"])
        with builder.if_then(builder.icmp_unsigned("!=", extension, POINTER(None))):
            metadata = _read(extension, WORDS["Metadata_Extension"]["metadata"])
            major, minor = API_VERSION
            builder.store(INT(major | minor << 32), _word(metadata, WORDS["Metadata"]["version"]))
            builder.store(ir.IntType(32)(0), _word(metadata, WORDS["Metadata"]["traits"]))
            builder.ret(POINTER(None))

        counts = {"args": len(signature.inputs), "rets": len(signature.outputs) + 1}
        *arrays, (record, _) = (
            _address_and_length(_read(_read(frame, fields[kind]), position))
            for kind, count in counts.items()
            for position in range(count)
        )
        for place, output in zip(arrays[len(signature.inputs) :], signature.outputs, strict=True):
            _advise_huge_pages(*place, output)
        api = _read(frame, fields["api"])
        future = _read(_call_xla(api, "Future_Create", POINTER(None))[1], 2)
        builder.store(future, _word(frame, fields["future"]))
        _write_words(record, [api, future, INT(0), INT(0), INT(0), *itertools.chain(*arrays)])

        for _ in range(PARTS - 1):
            context = _read(frame, fields["ctx"])
            error, _ = _call_xla(api, "ThreadPool_Schedule", context, task, record)
            with builder.if_then(builder.icmp_unsigned("!=", error, POINTER(None))):
                _call_xla(api, "Error_Destroy", error)  # XLA runs without a thread pool.
                builder.call(task, [record])
        builder.call(task, [record])


def _address_and_length(buffer: ir.Value) -> tuple[ir.Value, ir.Value]:
    fields = WORDS["Buffer"]
    return _read(buffer, fields["data"]), _read(_read(buffer, fields["dims"]), 0, INT)


def _advise_huge_pages(address: ir.Value, length: ir.Value, array: jax.ShapeDtypeStruct) -> None:
    """XLA maps fresh memory for every dispatch, and faulting it in 4 KB at a time is slow.

    NumPy gives Linux the same hint for its large arrays.
    """
    if sys.platform == "linux" and array.size * array.dtype.itemsize >= _HUGE_PAGE // 2:
        builder = BUILDER.get()
        kind = ir.FunctionType(ir.IntType(32), [INT, INT, ir.IntType(32)])
        madvise = builder.module.declare_intrinsic("madvise", fnty=kind)
        start = builder.and_(builder.ptrtoint(address, INT), INT(-_HUGE_PAGE))
        size = Value(length) * (math.prod(array.shape[1:]) * array.dtype.itemsize) + _HUGE_PAGE
        builder.call(madvise, [start, size.node, ir.IntType(32)(mmap.MADV_HUGEPAGE)])


@contextlib.contextmanager
def _function(module: ir.Module, name: str, *arguments: ir.Type) -> Iterator[ir.Function]:
    """Traces the block as the body of a function that returns null."""
    function = ir.Function(module, ir.FunctionType(POINTER, arguments), name)
    builder = ir.IRBuilder(function.append_basic_block())
    token = BUILDER.set(builder)
    try:
        yield function
        builder.ret(POINTER(None))
    finally:
        BUILDER.reset(token)


def _if_last(record: ir.Value, counter: int) -> contextlib.AbstractContextManager[object]:
    builder = BUILDER.get()
    earlier = builder.atomic_rmw("add", _word(record, counter), INT(1), "acq_rel")
    return builder.if_then(builder.icmp_signed("==", earlier, INT(PARTS - 1)))


def _call_xla(api: ir.Value, name: str, *fields: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Calls one of XLA's functions; returns its error and its structure of arguments."""
    builder = BUILDER.get()
    words = [INT(8 * (2 + len(fields))), POINTER(None), *fields]  # Its size, and no extension.
    arguments = builder.alloca(INT, len(words))
    arguments.type = POINTER  # llvmlite would allow only integers to be stored in it.
    _write_words(arguments, words)
    kind = ir.FunctionType(POINTER, [POINTER]).as_pointer()
    function = builder.load(_word(api, WORDS["Api"][name]), typ=kind)
    return builder.call(function, [arguments]), arguments


def _offset(pointer: ir.Value, size: Value | int) -> ir.Value:
    return Tensor(pointer, ir.IntType(8), (1,)).shifted(size).pointer


def _word(pointer: ir.Value, position: int) -> ir.Value:
    return _offset(pointer, 8 * position)


def _read(pointer: ir.Value, position: int, kind: ir.Type = POINTER) -> ir.Value:
    return BUILDER.get().load(_word(pointer, position), typ=kind)


def _write_words(pointer: ir.Value, words: Sequence[ir.Value]) -> None:
    for position, word in enumerate(words):
        BUILDER.get().store(word, _word(pointer, position))
