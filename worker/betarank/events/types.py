"""The events, as JSON objects. `check` has the rules that types can't express."""

from typing import Annotated, Any, Literal, cast

from msgspec import UNSET, Meta, Struct, UnsetType

from betarank.events.batch import Kind
from betarank.events.limits import COUNT_MAX, ID_BYTES_MAX

_ID_SCHEMA = {"minLength": 1, "maxLength": ID_BYTES_MAX, "not": {"pattern": r"[\u0000-\u001f\u007f-\u009f]"}}
_ID_TEXT = f"At most {ID_BYTES_MAX} bytes of UTF-8, with no control character."
Id = Annotated[str, Meta(description=_ID_TEXT, extra_json_schema=_ID_SCHEMA)] | int
Side = Annotated[int, Meta(ge=-1, le=1)]
Count = Annotated[int, Meta(ge=0, le=COUNT_MAX)]
Version = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Blank:
    """Lets any event be read like any other: a field that its kind lacks is absent."""

    __slots__ = ()
    kind = Kind.SKIP
    thread = comment = voter = vote = previous = up = down = status = mode = pinned = version = cast(
        Any, None
    )
    parent = cast(Any, UNSET)


class Vote(Struct, Blank, gc=False, omit_defaults=True):
    """A voter's present vote on a comment or, with no voter, one more vote."""

    kind = Kind.VOTE
    thread: Id
    comment: Id
    vote: Side
    voter: Id | None = None
    version: Version | None = None
    previous: Side | None = None
    type: Literal["vote"] | None = None


class Counts(Struct, Blank, gc=False, omit_defaults=True, tag="counts"):
    """Imported totals. They replace any imported before, and live votes add to them."""

    kind = Kind.COUNTS
    thread: Id
    comment: Id
    up: Count
    down: Count


class Comment(Struct, Blank, gc=False, omit_defaults=True, tag="comment"):
    """Declares or updates a comment. An absent field keeps its value; a null parent is the top level."""

    kind = Kind.COMMENT
    thread: Id
    comment: Id
    parent: Id | UnsetType | None = UNSET
    status: Literal["visible", "hidden", "deleted"] | None = None
    pinned: bool | None = None
    version: Version | None = None


class Thread(Struct, Blank, gc=False, omit_defaults=True, tag="thread"):
    """Closes or deletes a thread, for good."""

    kind = Kind.THREAD
    thread: Id
    status: Literal["closed", "deleted"]


class Erase(Struct, Blank, gc=False, omit_defaults=True, tag="erase"):
    """Forgets a voter in every thread, taking their votes back or leaving them counted."""

    kind = Kind.ERASE
    voter: Id
    mode: Literal["retract", "anonymise"]


EVENTS = (Vote, Counts, Comment, Thread, Erase)
