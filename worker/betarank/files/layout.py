"""What the user says about a file, and which of its columns that makes each field of an event."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from betarank.errors import BadInput

# Each field, and what other systems call it. A likely name is only ever suggested.
_LIKELY = {
    "type": "eventtype|event|kind",
    "thread": "(thread|post|story|article|topic|link|question|conversation)(id)?",
    "comment": "(comment|answer|item|app|post)?id",
    "voter": "(voter|user|participant|member|account)(id|name)?",
    "vote": "votes?(value)?|value|direction|dir|rating",
    "previous": "(previous|old)vote",
    "version": "timestamp|time|(voted|created|updated)(at|utc)?|datetime|date",
    "up": "ups|upvotes?|likes|agrees|positive.*",
    "down": "downs|downvotes?|dislikes|disagrees|negative.*",
    "parent": "parentid",
    "status": "state",
    "pinned": "stickied",
    "created": "(comment)?(created|posted|published|creation)(at|utc|date)?",
    "mode": "erasemode",
    "force": "forced",
}
FIELDS = tuple(_LIKELY)


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column of each field that does not go by its own name. An empty name means none."""
    thread: str | None = None
    """The thread that the user gave for a file with no thread column."""
    default_thread: str | None = None
    zone: tzinfo | None = UTC
    """The zone of times that have none. None refuses such times."""
    warn: Callable[[str], None] = lambda _: None

    def places(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Where the columns of each field are, for those that have any. Case and outer spaces don't count."""
        folded = [_fold(name) for name in names]
        taken = set(map(_fold, self.columns.values()))
        wanted = {name: name for name in FIELDS if name not in taken} | dict(self.columns)
        return {
            name: [place for place, found in enumerate(folded) if found == _fold(column)]
            for name, column in wanted.items()
            if column and _fold(column) in folded
        }

    def only_thread(self, has_column: bool) -> str | None:
        """The thread of every event, or None if the events name theirs."""
        if has_column and self.thread is not None:
            raise BadInput(
                "it names its threads, so --thread can't apply. To ignore them add --columns thread="
            )
        if has_column:
            return None
        if (thread := self.default_thread if self.thread is None else self.thread) is None:
            raise BadInput("it names no thread: give --thread ID")
        if thread.encode(errors="replace").decode() != thread:
            raise BadInput("the name for its thread is not UTF-8: give --thread ID")
        return thread

    def likely(self, missing: Collection[str], names: Sequence[str]) -> dict[str, str]:
        """For the missing fields that the user left open, an unused column whose name suggests the field."""
        found = self.places(names)
        if "created" not in self.columns:  # Among votes, a column of that name may be the vote's own time.
            found.pop("created", None)
        used = {place for places in found.values() for place in places}
        free = {re.sub(r"[\W_]", "", _fold(name)): name for at, name in enumerate(names) if at not in used}
        likely = {}
        for name in missing:
            fitting = [key for key in free if re.fullmatch(_LIKELY[name], key)]
            if fitting and name not in self.columns:
                likely[name] = free.pop(max(fitting, key=lambda key: key.startswith(name))).strip()
        return likely

    def warn_of_unused(self, names: Sequence[str]) -> None:
        """Without these three fields a file still reads, but may well count wrongly."""
        found = self.places(names)
        effects = {"thread": "all comments are in one thread"} if self.thread is None else {}
        if "vote" in found:
            effects["voter"] = "every row counts, also a repeated vote"
        if "vote" in found and "voter" in found:
            effects["version"] = "a voter's last row wins"
        for name, column in self.likely([name for name in effects if name not in found], names).items():
            self.warn(
                f"there is no {name} column, so {effects[name]}. If {column!r} is the {name}, "
                f"add {name}={column} to --columns; if not, add {name}="
            )


def parse_columns(text: str) -> dict[str, str]:
    """
    >>> parse_columns("comment=comment-id, Voter = User ID,type=")
    {'comment': 'comment-id', 'voter': 'User ID', 'type': ''}
    """
    columns: dict[str, str] = {}
    for pair in filter(str.strip, text.split(",")):
        name, equals, column = pair.partition("=")
        if not equals or _fold(name) not in FIELDS:
            raise BadInput(f"--columns takes FIELD=COLUMN, not {pair!r}. The fields are {', '.join(FIELDS)}")
        if _fold(name) in columns:
            raise BadInput(f"--columns names {_fold(name)} twice")
        columns[_fold(name)] = column.strip()
    return columns


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())
