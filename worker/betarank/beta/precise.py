"""mpmath, loaded on first use: it is slow to import, and most processes never need it."""

from typing import Any


def precise_context(bits: int) -> Any:
    """A new mpmath context. Setting the global one's precision would affect other Python threads."""
    import mpmath

    context = mpmath.MPContext()
    context.prec = bits
    return context
