"""The decorators that compile a function with numba, and the only use of numba's private names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core.dispatcher import Dispatcher
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    return _compile(function)


def lean_kernel(function: F) -> F:
    """A kernel that neither creates nor returns arrays.

    It is inlined and skips reference counting: otherwise passing many arrays to a small function costs
    more than its work.
    """
    return _compile(function, _nrt=False, forceinline=True)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # To read, to keep in all caches, data.
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, *hints]
        )

    return numba.void(array, numba.int64), generate


prefetch: Any = intrinsic(_prefetch)
"""In a kernel, `prefetch(array, index)` asks the CPU to start loading an element, and doesn't wait."""


def _compile(function: F, **options: Any) -> F:
    compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    # numba watches only a kernel's own file, and would keep stale copies of kernels imported from others.
    files = sorted(_source_files(function) | {__file__})
    compiled._cache._cache_file._source_stamp = [Path(file).stat().st_mtime_ns for file in files]
    return compiled  # type: ignore[no-any-return]


def _source_files(function: Any) -> set[str]:
    imported = {
        value.py_func.__module__: value.py_func
        for value in function.__globals__.values()
        if isinstance(value, Dispatcher) and value.py_func.__module__ != function.__module__
    }
    return {function.__code__.co_filename}.union(*map(_source_files, imported.values()))
