"""Compiles a traced kernel for this processor and runs it on XLA's thread pool.

The handler speaks the C interface in jaxlib's `xla/ffi/api/c_api.h`, whose structures are read
here as arrays of 64-bit words.
"""

import contextlib
import ctypes
import dataclasses
import functools
import hashlib
import math
import os
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir

from beta_darts_jax.layers.cpu.tracing import BUILDER, INT, POINTER, Tensor, Value

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
PARTS = min(_CORES or 1, 16)
"""How many parts, each a task for one thread, a batch is divided into."""

API_VERSION = (0, 3)
WORDS = {
    "CallFrame": {"extension_start": 1, "api": 2, "ctx": 3, "args": 9, "rets": 14, "future": 21},
    "Buffer": {"data": 3, "dims": 5},
    "Metadata_Extension": {"metadata": 3},
    "Metadata": {"version": 3, "traits": 4},
    "Api": {"Error_Destroy": 8, "ThreadPool_Schedule": 17, "Future_Create": 19}
    | {"Future_SetAvailable": 20},
}
"""Where each field lies in its `XLA_FFI_` structure."""

# The tasks of one call share a record at the start of its scratch buffer.
_API, _FUTURE, _STARTED, _FINISHED, _BATCH, _BUFFERS = range(6)
_RECORD_BYTES = 256
_CACHE_LINE = 64


@dataclasses.dataclass
class Part:
    """One thread's share of a call: images `start` to `stop`, and private working memory."""

    index: Value
    start: Value
    stop: Value
    element: ir.Type
    itemsize: int
    memory: ir.Value
    used_bytes: int = 0

    @property
    def vector_width(self) -> int:
        """The floats in one of this processor's vector registers."""
        features = llvm.get_host_cpu_features()
        return (
            64 if features.get("avx512f") else 32 if features.get("avx") else 16
        ) // self.itemsize

    def scratch(self, *shape: int) -> Tensor:
        """Reserves an uninitialised array."""
        start = Tensor(self.memory, ir.IntType(8), (1,)).shifted(self.used_bytes)
        self.used_bytes += _CACHE_LINE * math.ceil(math.prod(shape) * self.itemsize / _CACHE_LINE)
        return Tensor(start.pointer, self.element, shape)


def launch(
    kernel: Callable[..., None], inputs: Sequence[jax.Array], outputs: Sequence[tuple[int, ...]]
) -> Sequence[jax.Array]:
    """Runs `kernel(part, *inputs, *outputs)` on every part of the batch; returns the outputs.

    The first input's leading axis is the batch. Leading axes do not enter the compiled code, so
    one compilation serves every batch size.
    """
    dtype = inputs[0].dtype
    shapes = [*(array.shape for array in inputs), *outputs]
    compiled = _compile(kernel, dtype, tuple((0, *shape[1:]) for shape in shapes), len(inputs))
    results = [jax.ShapeDtypeStruct(shape, dtype) for shape in outputs]
    results.append(jax.ShapeDtypeStruct((compiled.scratch_bytes,), np.uint8))
    call = jax.ffi.ffi_call(compiled.name, results, vmap_method="sequential")
    return call(*(array.astype(dtype) for array in inputs))[:-1]


@dataclasses.dataclass(frozen=True)
class _Compiled:
    name: str
    scratch_bytes: int
    engine: llvm.ExecutionEngine
    """Owns the machine code, so it must outlive every call."""


@functools.cache
def _compile(
    kernel: Callable[..., None], dtype: np.dtype, shapes: tuple[tuple[int, ...], ...], inputs: int
) -> _Compiled:
    element = {"float32": ir.FloatType(), "float64": ir.DoubleType()}[dtype.name]
    module = ir.Module()
    with _function(module, "work", 3) as work:
        record, index, memory = work.args
        index = Value(BUILDER.get().ptrtoint(index, INT))
        batch = Value(_read(record, _BATCH, INT))
        bounds = batch * index // PARTS, batch * (index + 1) // PARTS
        part = Part(index, *bounds, element, dtype.itemsize, memory)
        buffers = [_read(record, _BUFFERS + position) for position in range(len(shapes))]
        kernel(part, *map(Tensor, buffers, [element] * len(shapes), shapes))
    _define_handler(_define_task(work, part.used_bytes), inputs, len(shapes) - inputs)

    source = str(module)
    name = f"beta_darts_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    engine = _machine_code(source)
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p)(engine.get_function_address("handler"))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
    return _Compiled(name, _RECORD_BYTES + PARTS * part.used_bytes, engine)


def _machine_code(source: str) -> llvm.ExecutionEngine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
    )
    module = llvm.parse_assembly(source)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def _define_task(work: ir.Function, part_bytes: int) -> ir.Function:
    """A task takes the next part. The last one to finish tells XLA that the results are ready."""
    with _function(work.module, "task", 1) as task:
        builder, (record,) = BUILDER.get(), task.args
        index = builder.atomic_rmw("add", _word(record, _STARTED), INT(1), "acq_rel")
        memory = Tensor(record, ir.IntType(8), (1,)).shifted(
            Value(index) * part_bytes + _RECORD_BYTES
        )
        builder.call(work, [record, builder.inttoptr(index, POINTER), memory.pointer])
        finished = builder.atomic_rmw("add", _word(record, _FINISHED), INT(1), "acq_rel")
        with builder.if_then(builder.icmp_signed("==", finished, INT(PARTS - 1))):
            _call_xla(_read(record, _API), "Future_SetAvailable", _read(record, _FUTURE))
    return task


def _define_handler(task: ir.Function, inputs: int, outputs: int) -> None:
    """The entry point: answers XLA's query for metadata, or starts one task for each part."""
    fields, buffer = WORDS["CallFrame"], WORDS["Buffer"]
    with _function(task.module, "handler", 1) as handler:
        builder, (frame,) = BUILDER.get(), handler.args
        extension = _read(frame, fields["extension_start"])
        with builder.if_then(builder.icmp_unsigned("!=", extension, POINTER(None))):
            metadata = _read(extension, WORDS["Metadata_Extension"]["metadata"])
            major, minor = API_VERSION
            builder.store(INT(major | minor << 32), _word(metadata, WORDS["Metadata"]["version"]))
            builder.store(ir.IntType(32)(0), _word(metadata, WORDS["Metadata"]["traits"]))
            builder.ret(POINTER(None))

        buffers = [_read(_read(frame, fields["args"]), i) for i in range(inputs)]
        buffers += [_read(_read(frame, fields["rets"]), i) for i in range(outputs + 1)]
        *arrays, record = (_read(each, buffer["data"]) for each in buffers)
        batch = _read(_read(buffers[0], buffer["dims"]), 0, INT)
        api = _read(frame, fields["api"])
        future = _read(_call_xla(api, "Future_Create", POINTER(None))[1], 2)
        builder.store(future, _word(frame, fields["future"]))
        for position, word in enumerate([api, future, INT(0), INT(0), batch, *arrays]):
            builder.store(word, _word(record, position))

        for _ in range(PARTS - 1):
            context = _read(frame, fields["ctx"])
            error, _ = _call_xla(api, "ThreadPool_Schedule", context, task, record)
            with builder.if_then(builder.icmp_unsigned("!=", error, POINTER(None))):
                _call_xla(api, "Error_Destroy", error)  # XLA runs without a thread pool.
                builder.call(task, [record])
        builder.call(task, [record])


@contextlib.contextmanager
def _function(module: ir.Module, name: str, arguments: int) -> Iterator[ir.Function]:
    """Traces the block as the body of a function of pointers that returns null."""
    function = ir.Function(module, ir.FunctionType(POINTER, [POINTER] * arguments), name)
    builder = ir.IRBuilder(function.append_basic_block())
    token = BUILDER.set(builder)
    try:
        yield function
        builder.ret(POINTER(None))
    finally:
        BUILDER.reset(token)


def _call_xla(api: ir.Value, name: str, *fields: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Calls one of XLA's functions; returns its error and its structure of arguments."""
    builder = BUILDER.get()
    words = [INT(8 * (2 + len(fields))), POINTER(None), *fields]
    arguments = _word(builder.alloca(INT, len(words)), 0)
    for position, word in enumerate(words):
        builder.store(word, _word(arguments, position))
    function = _read(api, WORDS["Api"][name], ir.FunctionType(POINTER, [POINTER]).as_pointer())
    return builder.call(function, [arguments]), arguments


def _word(pointer: ir.Value, position: int) -> ir.Value:
    word = BUILDER.get().gep(pointer, [INT(position)], source_etype=INT)
    word.type = POINTER  # llvmlite would keep the type that `alloca` gave the pointer.
    return word


def _read(pointer: ir.Value, position: int, kind: ir.Type = POINTER) -> ir.Value:
    return BUILDER.get().load(_word(pointer, position), typ=kind)
