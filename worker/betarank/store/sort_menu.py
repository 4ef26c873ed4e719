"""The orders of `order/sort_menu.py` in SQL, so that a page takes one pass and no index of its own.

The arithmetic is the same, step for step. Only a power or a logarithm can differ, in its last bit.
"""

from betarank.order.created import UNDATED
from betarank.order.sort_menu import HOT_MILLISECONDS

_FLOAT = "DOUBLE PRECISION"
# Times a natural logarithm, this is exact for powers of ten. SQLite 3.40's own log10(1000) is not 3.
_LOG10_E = 0.4342944819032518
_CONTROVERSY = f"""CASE
    WHEN {{up}} = 0 OR {{down}} = 0 THEN 0
    WHEN {{up}} < {{down}} THEN power({{up}} + {{down}}, CAST({{up}} AS {_FLOAT}) / {{down}})
    ELSE power({{up}} + {{down}}, CAST({{down}} AS {_FLOAT}) / {{up}}) END"""
_HEAT = f"""(
    CASE WHEN {{up}} - {{down}} > 1 THEN ln({{up}} - {{down}}) * {_LOG10_E}
         WHEN {{down}} - {{up}} > 1 THEN -ln({{down}} - {{up}}) * {_LOG10_E} ELSE 0 END
    + CASE {{created}} WHEN {UNDATED} THEN 0 ELSE CAST({{created}} AS {_FLOAT}) / {HOT_MILLISECONDS} END)"""
_WEIGHT = "CASE {up} WHEN 0 THEN -{down} ELSE {up} + {down} END"

# Each term sorts in ascending order, so that two rows can be compared with a single `<`.
_TERMS = {
    "new": f"CASE {{created}} WHEN {UNDATED} THEN 1 ELSE -{{created}} END",
    "old": "{created}",
    "controversial": f"-{_CONTROVERSY}, -{_WEIGHT}, {{created}}",
    "hot": f"-{_HEAT}, -{_WEIGHT}, {{created}}",
}


def terms(method: str, number: str = "{}") -> str:
    """What rows of one tier sort by, before their ids. `number` turns a column's name into its value."""
    return _TERMS[method].format(**{name: number.format(name) for name in ("up", "down", "created")})


def place(method: str, number: str = "{}", comment: str = "comment") -> str:
    """A row value that is lower for the earlier comment.

    >>> place("old", "other.{}", "other.comment")
    '(-other.tier, other.created, other.comment)'
    """
    return f"(-{number.format('tier')}, {terms(method, number)}, {comment})"
