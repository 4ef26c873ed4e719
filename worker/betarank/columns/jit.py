"""The decorators that compile a function with numba, and the only use of numba's private names."""

import hashlib
import logging
import pickle
import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import ir
from llvmlite.binding import newpassmanagers as passes
from numba.core import serialize
from numba.core.caching import IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.extending import intrinsic

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^(?:from|import) (betarank[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)

# llvmlite's pass managers inherit a `_dispose` that does nothing, which leaks over 1 MiB for each kernel.
passes.ModulePassManager._dispose = passes.FunctionPassManager._dispose = passes.NewPassManager._dispose

unsaved: dict[tuple[str, str], bytes] = {}
"""Machine code that has no folder to go to, by kernel and types of arguments."""


def kernel(function: F) -> F:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    return _compile(function)


def lean_kernel(function: F) -> F:
    """A kernel that neither creates nor returns arrays.

    It is inlined and skips reference counting: otherwise passing many arrays to a small function costs
    more than its work.
    """
    return _compile(function, _nrt=False, forceinline=True)


def entry_point(kernel: F, *examples: object) -> F:
    """A kernel's machine code for arguments of exactly these types, which it does not check.

    numba's check of every argument can take several times as long as a small kernel's work.
    """
    return kernel.compile(tuple(map(numba.typeof, examples)))  # type: ignore[attr-defined, no-any-return]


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


def _load_word(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return numba.uint64(array, numba.int64), generate


load_word: Any = intrinsic(_load_word)
"""In a kernel, `load_word(data, at)` is the eight bytes from there on, as one number. They must exist."""


class _CacheFile(IndexDataCacheFile):
    """Safe for workers that compile into one folder at the same time.

    numba numbers its files, and lists each in the index before it writes it. Another process could then load
    what an older source, or other types of arguments, had left under that number.
    """

    def save(self, key: Any, data: Any) -> None:
        files: Any = self
        name = files._data_name(zlib.crc32(repr((files._source_stamp, key)).encode()))
        files._save_data(name, data)
        files._save_index(files._load_index() | {key: name})


class _MemoryCache(NullCache):
    """Keeps a kernel's machine code in `unsaved`, which one process can hand to another."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def save_overload(self, types: Any, compiled: Any) -> None:
        unsaved[self._name, str(types)] = serialize.dumps(compiled._reduce())  # type: ignore[no-untyped-call]

    def load_overload(self, types: Any, context: Any) -> Any:
        if code := unsaved.get((self._name, str(types))):
            context.refresh()
            return CompileResult._rebuild(context, *pickle.loads(code))  # type: ignore[no-untyped-call]
        return None


def _compile(function: F, **options: Any) -> F:
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        # numba found no folder to write to. One in /tmp would let other users plant machine code.
        _note_no_cache()
        compiled._cache = _MemoryCache(function)
    else:
        # numba watches only a kernel's own file, but it compiles in the kernels and constants of others too.
        stamp, cached = _stamp(Path(function.__code__.co_filename)), compiled._cache
        place = cached.cache_path, cached._impl.filename_base
        cached._cache_file = _CacheFile(*place, stamp)  # type: ignore[no-untyped-call]
    return compiled  # type: ignore[no-any-return]


@cache
def _note_no_cache() -> None:
    log.info("compiling at every start: set NUMBA_CACHE_DIR to a writable folder to keep the machine code")


@cache
def _stamp(file: Path) -> list[bytes]:
    """The hashes of a file and of all our modules that it imports, directly or through others."""
    files = [file]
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
