"""What the read API takes and gives. These types check the requests and make the OpenAPI description."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from betarank.events.limits import ID_BYTES_MAX

# Comments in one page: as many as a cursor remembers.
LIMIT_MAX = 1000
# Levels of replies in one response. Deeper ones are a request away, and no screen indents them.
DEPTH_MAX = 10

_TEXT = Meta(max_length=ID_BYTES_MAX, pattern=r"^[^\x00-\x1f]*$")
_Limit = Annotated[int, Meta(ge=1, le=LIMIT_MAX)]
_Count = Annotated[int, Meta(ge=0)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Next = Annotated[str | None, Meta(description="The `cursor` for the rest of this group; null at its end.")]
MethodName = Literal["pairwise", "wilson", "average", "net", "thompson", "expected-rank"]


def _about(text: str) -> Meta:
    return Meta(description=text)


class RankingQuery(Struct, forbid_unknown_fields=True):
    thread: Annotated[str, _TEXT, Meta(min_length=1), _about("The thread's id.")]
    parent: Annotated[str, _TEXT, _about("The comment whose replies to list. Empty: the top level.")] = ""
    limit: Annotated[_Limit, _about("Comments in this page.")] = 100
    cursor: Annotated[str, _about("A `next` given for the same thread, parent, method and seed.")] = ""
    method: Annotated[MethodName | None, _about("By default the worker's own, which is the cheapest.")] = None
    seed: Annotated[
        Annotated[int, Meta(ge=0, le=2**63 - 1)] | None,
        _about("Fixes the draw of `thompson`. Without it, each first page draws anew."),
    ] = None
    depth: Annotated[
        Annotated[int, Meta(ge=0, le=DEPTH_MAX)] | None,
        _about("Levels of replies to nest. Any value, 0 too, adds reply counts and placeholders."),
    ] = None
    replies: Annotated[_Limit, _about("Replies to nest under each comment.")] = 5
    explain: Annotated[bool, _about("Add each comment's `median`, `interval` and `chance`.")] = False


class ThreadsQuery(Struct, forbid_unknown_fields=True):
    start: Annotated[str, _TEXT, _about("What the id begins with.")] = ""
    limit: Annotated[_Limit, _about("Threads to list.")] = 20


class Entry(Struct, omit_defaults=True):
    """A comment, or a placeholder: a removed comment, with no tally, that leads to visible replies."""

    comment: str
    up: _Count | None = None
    down: _Count | None = None
    pinned: bool = False
    removed: bool = False
    median: Annotated[_Share | None, _about("The posterior median of its approval rate.")] = None
    interval: Annotated[tuple[_Share, _Share] | None, _about("The rate's central 90% interval.")] = None
    chance: Annotated[_Share | None, _about("That its rate is above the next comment's.")] = None
    replies: "Replies | None" = None


class Replies(Struct):
    total: Annotated[_Count, _about("Visible direct replies, listed here or not.")]
    comments: list[Entry]
    next: _Next


class Page(Struct):
    """The best comments of one group that the cursor has not seen, best first."""

    thread: str
    parent: Annotated[str | None, _about("Null at the top level.")]
    method: str
    version: Annotated[int, _about("The checkpoint that SQL has reached on the thread's partition.")]
    total: Annotated[_Count, _about("All the group's visible comments.")]
    comments: list[Entry]
    next: _Next


class Thread(Struct):
    thread: str
    total: Annotated[_Count, _about("Visible comments at the top level.")]


class Threads(Struct):
    """Threads with a visible comment at the top level, by id."""

    threads: list[Thread]


class Health(Struct):
    ok: bool
    reasons: list[str]


class Error(Struct):
    error: Annotated[str, _about("The status in words, such as `not_found`.")]
    message: str
