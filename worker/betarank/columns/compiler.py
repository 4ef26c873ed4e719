"""Compiling kernels with numba, and caching their machine code. It is the only user of numba."""

import hashlib
import logging
import pickle
import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from llvmlite.binding import newpassmanagers as passes
from numba.core import serialize
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys
from numba.extending import lower_builtin, type_callable

from betarank.columns import jit, notice

log = logging.getLogger(__name__)

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^(?:from|import) (betarank[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)

# llvmlite's pass managers inherit a `_dispose` that does nothing, which leaks over 1 MiB for each kernel.
passes.ModulePassManager._dispose = passes.FunctionPassManager._dispose = passes.NewPassManager._dispose

unsaved: dict[tuple[str, str], bytes] = {}
"""Machine code for which there is no cache folder, by kernel and types of arguments."""


def dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    try:
        compiled._cache = _DiskCache(function)
    except RuntimeError:
        # numba found no folder to write to. One in /tmp would let other users plant machine code.
        _note_no_cache()
        compiled._cache = _MemoryCache(function)
    return compiled


def _element_address(context: Any, builder: Any, signature: Any, arguments: Any, bits: int) -> Any:
    """For the arguments (array, index): a pointer to that element, as one to an integer of so many bits."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(bits).as_pointer())


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _element_address(context, builder, signature, arguments, 8)
    hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # For reading; keep in all caches; data, not code.
    kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, *hints])
    return context.get_dummy_value()


def _emit_load_word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_element_address(context, builder, signature, arguments, 64), align=1)


def _define(function: Callable[..., Any], result: Any, emit: Callable[..., Any]) -> None:
    """Have numba emit these instructions in place of each call of `function(array, index)`."""
    type_callable(function)(lambda _: lambda array, index: result(array, numba.int64))
    lower_builtin(function, numba.types.Array, numba.int64)(emit)  # type: ignore[no-untyped-call]


_define(jit.prefetch, numba.void, _emit_prefetch)
_define(jit.load_word, numba.uint64, _emit_load_word)


def _load(context: Any, find: Callable[[], Any]) -> Any:
    """What `find` loads, or None if the kernel must be compiled.

    numba would first import and register everything that it can compile, scipy.linalg included, which takes
    longer than loading all our kernels. Finished machine code needs only the allocator.
    """
    rtsys.initialize(context)
    if (found := find()) is None:
        notice.before_compiling()
    return found


def _without_numbas_modules(reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """A compiled kernel ready for pickling, less the globals of those of numba's functions that it calls.

    Loading them would import their modules, and scipy.linalg after all. Only code that handles Python objects
    reads them, which no kernel does.
    """
    *rest, environments = reduced
    return *rest, tuple(each for each in environments if not each.globals["__name__"].startswith("numba."))


class _DiskCache(FunctionCache):
    """numba's cache, made to notice more edits.

    numba watches only a kernel's own file, although it compiles in the kernels and constants of others too.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        base: Any = super()
        base.__init__(function)
        hashes = _source_hashes(Path(function.__code__.co_filename))
        self._cache_file = _CacheFile(base.cache_path, self._impl.filename_base, hashes)  # type: ignore[no-untyped-call]

    def load_overload(self, types: Any, context: Any) -> Any:
        return _load(context, lambda: self._load_overload(types, context))  # type: ignore[no-untyped-call]


class _CacheFile(IndexDataCacheFile):
    """Safe for workers that compile into one folder at the same time.

    numba numbers its files, and lists each in the index before it writes it. Another process could then load
    what an older source, or other types of arguments, had left under that number.
    """

    def save(self, key: Any, data: Any) -> None:
        files: Any = self
        name = files._data_name(zlib.crc32(repr((files._source_stamp, key)).encode()))
        files._save_data(name, _without_numbas_modules(data))
        files._save_index(files._load_index() | {key: name})


class _MemoryCache(NullCache):
    """Keeps a kernel's machine code in `unsaved`, which one process can hand to another."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def save_overload(self, types: Any, compiled: Any) -> None:
        reduced = _without_numbas_modules(compiled._reduce())
        unsaved[self._name, str(types)] = serialize.dumps(reduced)  # type: ignore[no-untyped-call]

    def load_overload(self, types: Any, context: Any) -> Any:
        code = unsaved.get((self._name, str(types)))
        return _load(context, lambda: code and CompileResult._rebuild(context, *pickle.loads(code)))  # type: ignore[no-untyped-call]


@cache
def _note_no_cache() -> None:
    log.info("compiling at every start: set NUMBA_CACHE_DIR to a writable folder to keep the machine code")


@cache
def _source_hashes(file: Path) -> list[bytes]:
    """The hashes of a kernel's file, of this one, and of all our modules that they import in any depth."""
    files = [file, Path(__file__)]
    for each in files:
        files += _read(each)[1].difference(files)
    return sorted(_read(each)[0] for each in files)


@cache
def _read(file: Path) -> tuple[bytes, set[Path]]:
    """A file's hash, and the files of our modules that it imports as it loads."""
    text = file.read_text("utf-8")
    modules = set()
    for module, names in _IMPORT.findall(text):
        modules |= {module, *(f"{module}.{name}" for name in re.findall(r"\b[a-z_]+\b", names))}
    files = {_ROOT / f"{module.replace('.', '/')}.py" for module in modules}
    return hashlib.sha256(text.encode()).digest(), set(filter(Path.is_file, files))
