"""What `betarank status` finds. Its JSON has these fields, and None stands for what could not be seen."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct

# Seconds that a vote may stay unread, or a change out of SQL. A take-over or a burst is over well before.
LATE_SECONDS = 60
# Runs of partitions that a sentence names. The rest are counted.
_RUNS_MAX = 4


class Worker(Struct):
    id: str
    host: str
    active: list[int] | None
    standby: list[int] | None
    """These two are None while the group rebalances."""


class Backlog(Struct):
    records: int = 0
    seconds: float | None = 0
    """The age of the oldest unread record."""

    @staticmethod
    def total(backlogs: Iterable["Backlog | None"]) -> "Backlog | None":
        if not (known := [backlog for backlog in backlogs if backlog]):
            return None
        ages = [backlog.seconds for backlog in known if backlog.records]
        oldest = max((age for age in ages if age is not None), default=None if ages else 0)
        return Backlog(sum(backlog.records for backlog in known), oldest)


class Figures(Struct, kw_only=True):
    """The figures of one partition, or the totals of all that could be seen."""

    votes: Backlog | None = None
    forwarded: Backlog | None = None
    sql_delay_seconds: float | None = None
    comments: int | None = None
    voter_records: int | None = None
    erased_voters: int | None = None
    store_bytes: int | None = None
    rejects: dict[str, int] = {}
    drops: dict[str, int] = {}


class Partition(Figures, kw_only=True):
    partition: int
    owner: str | None = None
    standbys: list[str] = []
    checkpoint: int | None = None
    background: list[str] = []


class Report(Struct, kw_only=True):
    ok: bool
    problems: list[str]
    background: list[str]
    database: str | None
    """None if SQL was not checked."""
    bridge: dict[str, int] | None
    """The records that the bridge has yet to read in each change topic. None if no bridge is seen."""
    total: Figures
    workers: list[Worker] | None
    partitions: list[Partition]


class Findings:
    """Sentences for the report. One that is true of several partitions is given once, with their numbers."""

    def __init__(self) -> None:
        self._partitions: dict[str, set[int]] = {}

    def add(self, sentence: str, *partitions: int) -> None:
        self._partitions.setdefault(sentence, set()).update(partitions)

    def sentences(self) -> list[str]:
        return [
            f"partition{'s' * (len(numbers) > 1)} {runs(numbers)}: {sentence}" if numbers else sentence
            for sentence, numbers in self._partitions.items()
        ]


def runs(numbers: Iterable[int]) -> str:
    """The numbers as ranges.

    >>> runs([3, 0, 1, 2, 7]), runs(range(0, 20, 2))
    ('0-3, 7', '0, 2, 4, 6 and 6 more')
    """
    in_step = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    found = [[number for _, number in run] for _, run in in_step]
    named = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in found[:_RUNS_MAX])
    others = sum(map(len, found[_RUNS_MAX:]))
    return f"{named} and {others:,} more" if others else named
