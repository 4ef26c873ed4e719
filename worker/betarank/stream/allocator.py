"""Making glibc's allocator give freed memory back to the system. Other C libraries are left as they are."""

import ctypes
import platform

# Bytes from which a buffer is mapped by itself, and so goes back when it is freed. glibc would raise this to
# 32 MiB. Much lower, every fetch would pay for page faults.
MAPPED_BYTES_MIN = 2**22
# Free bytes at the end of the heap that are kept for the next checkpoint.
SPARE_BYTES_MAX = 2**23

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From malloc.h.

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_allocator() -> None:
    """Call it before any thread starts: each would get a heap of its own, which no other can reuse."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)
        _glibc.mallopt(_M_MMAP_THRESHOLD, MAPPED_BYTES_MIN)
        _glibc.mallopt(_M_TRIM_THRESHOLD, SPARE_BYTES_MAX)


def release_free_memory() -> None:
    """Give back the free pages inside the heap too. It holds up all threads for some milliseconds."""
    if _glibc:
        _glibc.malloc_trim(0)
