"""mpmath, loaded on first use: it is slow to import, and most processes never need it."""

from typing import Any


def precise_context(bits: int) -> Any:
    """A context of the caller's own. The global one's precision is shared with other threads."""
    import mpmath

    context = mpmath.MPContext()
    context.prec = bits
    return context
