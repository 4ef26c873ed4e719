"""The last record of each of the bridge's checkpoints: how far it has read, and what vouches for the rest."""

import msgspec
from msgspec import Struct

from betarank.errors import Failure
from betarank.state.checksums import Damaged, is_intact_json, seal_json

HEAD = b"head"
FORMAT = 1


class Place(Struct):
    """In one partition of a change topic."""

    offset: int = 0
    epoch: int = -1
    """The leader epoch of the record before it."""
    version: int = 0
    """That of the last change."""
    deleted_key: int = 0
    """A hash of the last record's key, if that deleted a row. Debezium follows it with a tombstone."""


class Snapshot(Struct):
    """What has been read of one snapshot of one table. Times are in microseconds since 1970."""

    start: int
    """The time of its earliest row."""
    is_whole: bool
    """Whether the connector took it at its start, and not at a signal."""
    rows: int = 0
    has_first_row: bool = False
    end: int = 0
    """The time of its last row, once that has been read."""
    is_settled: bool = False
    """Whether the rows that it lacks have been dealt with."""

    def add(self, other: "Snapshot") -> None:
        self.start, self.end = min(self.start, other.start), max(self.end, other.end)
        self.rows, self.has_first_row = self.rows + other.rows, self.has_first_row or other.has_first_row


class Progress(Struct):
    """In one change topic."""

    topic_id: str
    places: dict[int, Place] = {}
    columns: list[str] = []
    """The columns of the settings, once a row has had them all."""
    snapshots: dict[int, Snapshot] = {}
    """The latest, by their position in the database's log."""


class Head(Struct):
    format: int = FORMAT
    writer: str = ""
    """A random name of the process that wrote it."""
    checkpoint: int = 0
    digest: int = 0
    """The sum of the hashes of all other records."""
    comments: int = 0
    waiting: int = 0
    """How many events wait for their comment."""
    topics: dict[str, Progress] = {}

    def dump(self) -> bytes:
        return seal_json(msgspec.json.encode(self))

    @staticmethod
    def load(value: bytes | None) -> "Head":
        if value is None:
            return Head()
        if not is_intact_json(value):
            raise Damaged.record(HEAD)
        if (stored := msgspec.json.decode(value)["format"]) > FORMAT:
            raise Failure(
                f"a newer bridge has stored format {stored}, and this one reads {FORMAT}: upgrade it"
            )
        return msgspec.json.decode(value, type=Head)
