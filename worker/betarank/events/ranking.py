"""The records of the rankings topic."""

from typing import Annotated

from msgspec import Meta, Struct

_Count = Annotated[int, Meta(ge=0)]


class RankedComment(Struct, gc=False, omit_defaults=True):
    comment: str
    up: _Count
    down: _Count
    pinned: Annotated[bool, Meta(description="Present only if true.")] = False


class Ranking(Struct, gc=False):
    """The best comments of one sibling group, best first."""

    thread: str
    parent: Annotated[str | None, Meta(description="Null at the top level.")]
    method: str
    version: Annotated[int, Meta(description="Rises with each record of a key.")]
    total: Annotated[int, Meta(ge=1, description="All the group's visible comments, listed here or not.")]
    comments: list[RankedComment]


VERSION_HEADER = "betarank.version"
"""A ranking that has become empty is a null, with its version in this header."""

KEY_SEPARATOR = b"\x1f"
"""The key of a group of replies is its thread, this byte and its parent."""
