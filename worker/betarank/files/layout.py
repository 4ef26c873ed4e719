"""What the user says about a file, and which of its columns that makes each field of an event."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from betarank.errors import BadInput

# The fields of events, and `total`, which stands in for `down`.
FIELDS = (
    "type", "thread", "comment", "voter", "vote", "previous", "version", "up", "down", "total", "parent",
    "status", "pinned", "created", "mode", "force",
)  # fmt: skip

SKIPPED = 2
"""In place of a vote: the row is left out."""
_MEANINGS = {"1": 1, "+1": 1, "-1": -1, "0": 0, "skip": SKIPPED}


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column of each field that does not go by its own name. An empty name means none."""
    thread: str | None = None
    """The thread that the user gave for a file with no thread column."""
    default_thread: str | None = None
    zone: tzinfo | None = UTC
    """The zone of times that have none. None refuses such times."""
    votes: Mapping[str, int] = field(default_factory=dict)
    """What each vote value means, in `fold`ed form. `*` is any other."""
    top_level: str | None = None
    """The parent that stands for the top level. `thread` is the row's own thread."""
    warn: Callable[[str], None] = lambda _: None

    def places(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Where the columns of each field are, for those that have any. Case and outer spaces don't count."""
        folded = [fold(name) for name in names]
        taken = set(map(fold, self.columns.values()))
        # A column named total is as often a net score as a number of votes, so it has to be named.
        wanted = {name: name for name in FIELDS if name not in {*taken, "total"}} | dict(self.columns)
        return {
            name: [place for place, found in enumerate(folded) if found == fold(column)]
            for name, column in wanted.items()
            if column and fold(column) in folded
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

    @property
    def has_no_downvotes(self) -> bool:
        return self.columns.get("down") == "" and not self.columns.get("total")


def parse_columns(text: str) -> dict[str, str]:
    """
    >>> parse_columns("comment=comment-id, Voter = User ID,type=")
    {'comment': 'comment-id', 'voter': 'User ID', 'type': ''}
    """
    columns: dict[str, str] = {}
    for pair in filter(str.strip, text.split(",")):
        name, equals, column = pair.partition("=")
        if not equals or fold(name) not in FIELDS:
            raise BadInput(f"--columns takes FIELD=COLUMN, not {pair!r}. The fields are {', '.join(FIELDS)}")
        if fold(name) in columns:
            raise BadInput(f"--columns names {fold(name)} twice")
        columns[fold(name)] = column.strip()
    return columns


def parse_votes(text: str) -> dict[str, int]:
    """
    >>> parse_votes("2=1, Down=-1,*=skip") == {"2": 1, "down": -1, "*": SKIPPED}
    True
    """
    votes: dict[str, int] = {}
    for pair in filter(str.strip, text.split(",")):
        value, equals, meaning = pair.rpartition("=")
        if not equals or fold(meaning) not in _MEANINGS:
            raise BadInput(f"--votes takes VALUE=1, VALUE=-1, VALUE=0 or VALUE=skip, not {pair!r}")
        if fold(value) in votes:
            raise BadInput(f"--votes names {value.strip()!r} twice")
        votes[fold(value)] = _MEANINGS[fold(meaning)]
    return votes


def fold(name: str) -> str:
    return " ".join(name.casefold().split())
