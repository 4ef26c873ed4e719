"""What the read API takes and gives. These types check the requests and make the OpenAPI description."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from betarank.events.limits import ID_BYTES_MAX
from betarank.order.methods import ALL_METHODS

# Comments in one page: as many as a cursor remembers.
LIMIT_MAX = 1000
# Levels of replies in one response. Deeper ones are a request away, and no screen indents them.
DEPTH_MAX = 10
# Threads in one request: more than a front page lists.
THREADS_MAX = 100

_TEXT = Meta(max_length=ID_BYTES_MAX, pattern=r"^[^\x00-\x1f]*$")
_Limit = Annotated[int, Meta(ge=1, le=LIMIT_MAX)]
_Count = Annotated[int, Meta(ge=0)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Next = Annotated[str | None, Meta(description="The `cursor` for the rest of this group; null at its end.")]
if TYPE_CHECKING:  # mypy takes only literals in a `Literal`.
    MethodName = str
else:
    MethodName = Literal[ALL_METHODS]


def _about(text: str) -> Meta:
    return Meta(description=text)


_Id = Annotated[str, _TEXT, Meta(min_length=1)]
_Thread = Annotated[_Id, _about("The thread's id.")]
_Parent = Annotated[str | None, _about("Null at the top level.")]
_Version = Annotated[int, _about("The checkpoint that SQL has reached on the thread's partition.")]
_Closed = Annotated[bool, _about("Whether the thread is closed, and so takes no more votes.")]
_Created = Annotated[_Count | None, _about("Milliseconds since 1970, if the site gave them.")]


class OrderQuery(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    method: Annotated[MethodName | None, _about("By default the worker's own, which is the cheapest.")] = None
    seed: Annotated[
        Annotated[int, Meta(ge=0, le=2**63 - 1)] | None,
        _about("Fixes the draw of `thompson`. Without it, each first page draws anew."),
    ] = None


class _PageQuery(OrderQuery, frozen=True, kw_only=True):
    limit: Annotated[_Limit, _about("Comments in a page.")] = 100
    depth: Annotated[
        Annotated[int, Meta(ge=0, le=DEPTH_MAX)] | None,
        _about("Levels of replies to nest. Any value, 0 too, adds reply counts and placeholders."),
    ] = None
    replies: Annotated[_Limit, _about("Replies to nest under each comment.")] = 5
    explain: Annotated[bool, _about("Add each comment's `median`, `interval` and `chance`.")] = False


class RankingQuery(_PageQuery, frozen=True):
    thread: _Thread
    parent: Annotated[str, _TEXT, _about("The comment whose replies to list. Empty: the top level.")] = ""
    cursor: Annotated[str, _about("A `next` given for the same thread, parent, method and seed.")] = ""


class RankingsQuery(_PageQuery, frozen=True):
    thread: Annotated[list[_Id], Meta(min_length=1, max_length=THREADS_MAX), _about("Once for each thread.")]


class CommentQuery(OrderQuery, frozen=True):
    thread: _Thread
    comment: Annotated[_Id, _about("The comment's id.")]


class ThreadsQuery(Struct, forbid_unknown_fields=True, frozen=True):
    start: Annotated[str, _TEXT, _about("What the id begins with.")] = ""
    contains: Annotated[str, _TEXT, _about("Literal text anywhere in the id, in any case.")] = ""
    after: Annotated[str, _TEXT, _about("Only ids after this one, such as an answer's `next`.")] = ""
    limit: Annotated[_Limit, _about("Threads to list.")] = 20


Query = RankingQuery | RankingsQuery | CommentQuery | ThreadsQuery


class Tally(Struct, omit_defaults=True, gc=False):
    """What every answer says of a comment."""

    comment: str
    up: _Count | None = None
    down: _Count | None = None
    created: _Created = None
    pinned: bool = False
    removed: bool = False


class Entry(Tally):
    """A comment, or a placeholder: a removed comment, with no tally, that leads to visible replies."""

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
    parent: _Parent
    method: str
    version: _Version
    closed: _Closed
    total: Annotated[_Count, _about("All the group's visible comments.")]
    comments: list[Entry]
    next: _Next


class Pages(Struct):
    """The first page of each thread, in the order asked. An unknown thread has `total` and `version` 0."""

    rankings: list[Page]


class Standing(Tally, kw_only=True):
    """Where a comment stands among its siblings. A removed one has no tally."""

    parent: _Parent
    position: Annotated[Annotated[int, Meta(ge=1)] | None, _about("From 1; null for a removed comment.")]
    total: Annotated[_Count, _about("All its group's visible comments.")]


class Permalink(Standing, kw_only=True):
    """A comment, and the way to it."""

    thread: str
    method: str
    version: _Version
    closed: _Closed
    ancestors: Annotated[list[Standing], _about("From the highest down to its parent.")]
    rooted: Annotated[
        bool,
        _about("Whether they begin at the top level: not so past a missing parent, a loop or the limit."),
    ]


class Thread(Struct):
    thread: str
    total: Annotated[_Count, _about("Visible comments at the top level.")]


class Threads(Struct):
    """Threads with a visible comment at the top level, by id."""

    threads: list[Thread]
    more: Annotated[bool, _about("Whether there are further threads, or some that were not searched.")]
    next: Annotated[str | None, _about("The `after` for those; null if there are none.")]


class Health(Struct):
    ok: bool
    reasons: list[str]


class Error(Struct):
    error: Annotated[str, _about("The status in words, such as `not_found`.")]
    message: str
