"""The events, as JSON objects. `check` has the rules that types can't express."""

from typing import Annotated, Any, Literal, cast

from msgspec import UNSET, Meta, Struct, UnsetType

from betarank.events.batch import Kind
from betarank.events.limits import COUNT_MAX, ID_BYTES_MAX
from betarank.order.created import CREATED_MAX

_ID_SCHEMA = {"minLength": 1, "maxLength": ID_BYTES_MAX, "not": {"pattern": r"[\u0000-\u001f\u007f-\u009f]"}}
_ID_TEXT = f"At most {ID_BYTES_MAX} bytes of UTF-8, with no control character."
Id = Annotated[str, Meta(description=_ID_TEXT, extra_json_schema=_ID_SCHEMA)] | int
Side = Annotated[int, Meta(ge=-1, le=1)]
Count = Annotated[int, Meta(ge=0, le=COUNT_MAX)]
Version = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Force = Annotated[bool, Meta(description="Apply this whatever version is held, and hold its own instead.")]
Created = (
    Annotated[
        int, Meta(description="Since 1970, in ms.", extra_json_schema={"minimum": 0, "maximum": CREATED_MAX})
    ]
    | Annotated[str, Meta(description="An ISO time with a zone.", extra_json_schema={"format": "date-time"})]
)


class Blank:
    """The base of all events. It has every field as absent, so any field can be read from any event."""

    __slots__ = ()
    kind = Kind.SKIP
    thread = comment = voter = vote = previous = up = down = cast(Any, None)
    status = mode = pinned = created = version = force = cast(Any, None)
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
    force: Force | None = None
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
    created: Created | None = None
    version: Version | None = None
    force: Force | None = None


class Thread(Struct, Blank, gc=False, omit_defaults=True, tag="thread"):
    """Hides a thread or shows it again; or closes or deletes it, for good."""

    kind = Kind.THREAD
    thread: Id
    status: Literal["visible", "hidden", "closed", "deleted"]
    version: Version | None = None
    force: Force | None = None


class Erase(Struct, Blank, gc=False, omit_defaults=True, tag="erase"):
    """Forgets a voter in every thread, taking their votes back or leaving them counted."""

    kind = Kind.ERASE
    voter: Id
    mode: Literal["retract", "anonymise"]


class Voter(Struct, Blank, gc=False, omit_defaults=True, tag="voter"):
    """Bans a voter or lets them back. A banned voter's votes are kept, but not counted."""

    kind = Kind.VOTER
    voter: Id
    status: Literal["banned", "active"]
    version: Version | None = None
    force: Force | None = None


EVENTS = (Vote, Counts, Comment, Thread, Erase, Voter)
