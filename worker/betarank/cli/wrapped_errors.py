"""Recognising Ctrl-C and a lack of memory, which libraries report in many ways and wrap in other errors."""

import errno
import re
import resource
from collections.abc import Iterator

from betarank.errors import Failure

# Python, Arrow and the system's loader report a lack of memory or OS threads only in these words.
_NO_ROOM = re.compile(
    "can't start new thread|Failed to launch worker thread|failed to map segment|cannot map zero-fill pages"
)

# Bytes of address space. With less, our libraries fail as they load, and some then hang or abort.
ADDRESS_SPACE_MIN = 560 * 2**20


def check_address_space() -> None:
    size, _ = resource.getrlimit(resource.RLIMIT_AS)
    if size != resource.RLIM_INFINITY and size < ADDRESS_SPACE_MIN:
        raise MemoryError(f"the libraries alone need {ADDRESS_SPACE_MIN // 2**20} MiB")


def is_ctrl_c(error: BaseException) -> bool:
    """While a kernel runs, Ctrl-C arrives wrapped in SystemErrors."""
    cause = error.__cause__
    return isinstance(error, KeyboardInterrupt) or (cause is not None and is_ctrl_c(cause))


def memory_failure(error: BaseException) -> Failure | None:
    """What to tell the user, if the error comes from a lack of memory."""
    for cause in _causes(error):
        words = None if isinstance(cause, Failure) else _NO_ROOM.search(str(cause))
        if words or isinstance(cause, MemoryError) or getattr(cause, "errno", None) == errno.ENOMEM:
            detail = words[0] if words else str(cause)
            return Failure(f"out of memory{f' ({detail})' if detail else ''}: {_advice()}")
    return None


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error with its causes, contexts and group members, each once, as those links can form a cycle."""
    errors = [error]
    for each in errors:
        yield each
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        errors += [new for new in (*members, each.__cause__, each.__context__) if new and new not in errors]


def _advice() -> str:
    for limit, flag in ((resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d")):
        size, _ = resource.getrlimit(limit)
        if size != resource.RLIM_INFINITY:
            return f"raise `ulimit {flag}`, which allows {size // 2**20:,} MiB of address space"
    return "give this process more memory, or raise its limit on threads"
