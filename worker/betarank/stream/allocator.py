"""Making glibc's allocator give freed memory back to the system. Other C libraries are left as they are."""

import ctypes
import platform

# The part of --memory from which a buffer is mapped by itself, and so goes back when it is freed. A
# checkpoint's buffers stay below it, or they would pay for page faults each time. glibc allows 32 MiB.
_MAPPED_PART, _MAPPED_BYTES_MAX = 1 / 64, 2**25
# The part of --memory that may stay free at the end of the heap, for the next checkpoint.
_SPARE_PART, _SPARE_BYTES_MAX = 1 / 16, 2**28

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From malloc.h.

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_allocator(memory: int) -> None:
    """Call it before any Python thread starts, or each gets a heap of its own that no other can reuse."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)
        _glibc.mallopt(_M_MMAP_THRESHOLD, min(int(memory * _MAPPED_PART), _MAPPED_BYTES_MAX))
        _glibc.mallopt(_M_TRIM_THRESHOLD, min(int(memory * _SPARE_PART), _SPARE_BYTES_MAX))


def release_free_memory() -> None:
    """Give back the free memory inside the heap too. It holds up the whole process for some milliseconds."""
    if _glibc:
        _glibc.malloc_trim(0)
