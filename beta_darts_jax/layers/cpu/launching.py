"""Compiles a kernel for this processor, once for each shape, and calls it from JAX."""

import contextlib
import ctypes
import functools
import hashlib
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import llvmlite
import numpy as np
from llvmlite import binding as llvm

from beta_darts_jax.config.home import home
from beta_darts_jax.formats.atomic import write_atomically
from beta_darts_jax.layers.cpu.handler import PARTS, Signature, trace_handler

_ENGINES: list[llvm.ExecutionEngine] = []  # They own the machine code, which XLA may call any time.


def launch(
    kernel: Callable[..., object],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    *,
    any_length: bool = False,
    **options: object,
) -> Sequence[Any]:
    """Runs `kernel(part, *inputs, *outputs, **options)` on every part of the batch.

    Args:
        inputs: Pytrees of arrays. The first array sets the batch, by its leading axis, and the type
            to compute in. Arrays in bfloat16 stay so, and are computed with in float32.
        outputs: Shapes, for that type; or pytrees of arrays `like` an input.
        any_length: Compile one kernel for all lengths of the other arrays' leading axes.
    """
    dtype = jnp.promote_types(jax.tree.leaves(inputs)[0].dtype, jnp.float32)
    arrays = [x if x.dtype == jnp.bfloat16 else x.astype(dtype) for x in jax.tree.leaves(inputs)]
    typed = [jax.ShapeDtypeStruct(x, dtype) if isinstance(x, tuple) else x for x in outputs]
    results, structure = jax.tree.flatten(typed)

    def compiled_for(x: Any) -> jax.ShapeDtypeStruct:
        return like(x, (1, *x.shape[1:]) if any_length else x.shape)

    signature = Signature(
        kernel,
        tuple(options.items()),
        jax.tree.structure([*inputs, *typed]),
        (like(arrays[0]), *map(compiled_for, arrays[1:])),
        tuple(map(compiled_for, results)),
    )
    name, scratch_bytes = _register(signature)
    results.append(jax.ShapeDtypeStruct((scratch_bytes,), np.uint8))
    call = jax.ffi.ffi_call(name, results, vmap_method="sequential")
    return jax.tree.unflatten(structure, call(*arrays)[:-1])


def like(array: Any, shape: tuple[int, ...] | None = None) -> jax.ShapeDtypeStruct:
    """An output of the same type as `array`, and by default the same shape."""
    return jax.ShapeDtypeStruct(shape or array.shape, array.dtype)


def static_flag(value: bool) -> jax.Array:
    """A residual whose `size` tells a backward rule `value` while it is traced.

    The residuals' tree structure cannot: JAX keeps only that of the rule's latest trace.
    """
    return jnp.zeros(int(value))


@functools.cache
def _register(signature: Signature) -> tuple[str, int]:
    """Makes the kernel known to XLA; returns its name and the size of its scratch buffer."""
    kernel, *rest = vars(signature).values()
    facts = repr((kernel.__name__, rest, PARTS, _processor(), _code_version()))
    name = f"{kernel.__name__}_{hashlib.sha256(facts.encode()).hexdigest()[:24]}"
    compiled = _cached(name, lambda: _compile(signature))

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(compiled[8:]))
    engine.finalize_object()
    _ENGINES.append(engine)
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p)(engine.get_function_address("handler"))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
    return name, int.from_bytes(compiled[:8])


def _compile(signature: Signature) -> bytes:
    """The size of the scratch buffer in 8 bytes, then the object code."""
    features = _processor()[1].split(",")
    vector_bytes = 64 if "+avx512f" in features else 32 if "+avx" in features else 16
    source, scratch_bytes = trace_handler(signature, vector_bytes)
    module, machine = llvm.parse_assembly(source), _machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
    return scratch_bytes.to_bytes(8) + machine.emit_object(module)


def _cached(name: str, build: Callable[[], bytes]) -> bytes:
    """Keeps kernels on disk whenever JAX keeps its own compilations. zlib adds a checksum."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        return build()
    path = home() / "kernels" / name
    with contextlib.suppress(OSError, zlib.error):
        return zlib.decompress(path.read_bytes())
    content = build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, zlib.compress(content))
    return content


@functools.cache
def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), jit=True)


@functools.cache
def _code_version() -> str:
    sources = b"".join(
        path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))
    )
    return (
        f"{llvm.get_process_triple()} {llvmlite.__version__} {hashlib.sha256(sources).hexdigest()}"
    )
