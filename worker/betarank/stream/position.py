"""How far a partition has read. The head of every checkpoint holds it."""

import msgspec

from betarank.kafka.topics import Topics
from betarank.state.head import Head
from betarank.stream.trail import Trail


class Applied(msgspec.Struct):
    """Records beyond a place that a restored state has counted already, because they were forwarded to it."""

    partitions: int
    """The count that the backup had."""
    ends: dict[int, int]
    """For some of its partitions, the offset up to which their threads' events have been applied."""


class Place(msgspec.Struct, omit_defaults=True):
    """How far one partition of a topic has been read."""

    offset: int = 0
    """The next to read."""
    epoch: int = -1
    """The leader epoch of the record before that offset."""
    trail: Trail | None = None
    sought: Trail | None = None
    """The trail in an earlier topic of the same name, until the copies of its records have been passed."""
    clock: int = 0
    """The least event time that the next record of the votes topic can get."""
    applied: list[Applied] = []


class Position(msgspec.Struct, omit_defaults=True):
    """It alone decides where a partition reads on. The consumer group's offsets never do."""

    partitions: int
    rankings: int
    moved: int = 0
    """These three are the `Layout`."""
    ids: dict[str, str] = {}
    """Kafka's id for the topic of each role."""
    votes: dict[int, Place] = {}
    """For each partition of the votes topic that this one has read."""
    forwarded: Place = msgspec.field(default_factory=Place)
    in_flight_end: int = 0
    """Below this offset, the forwarded topic has what was on its way during a move."""
    backup: str = ""
    """The checksum of the backup that the last move restored."""
    timestamp: int = 0
    """That of this record as it was written. A tool that copies topics may give it another."""
    earlier_changelogs: list[str] = []
    """The ids of the changelogs that this one is a copy of."""
    store_bytes: int = 0
    """The size of the owner's local store."""

    @staticmethod
    def of(head: Head, partition: int) -> "Position | None":
        fields = msgspec.json.decode(head.position)
        if fields and "offsets" in fields:  # Format 1 gave these by role.
            offsets, count = fields["offsets"], fields["partitions"]
            votes, forwarded = (Place(offsets.get(role, 0)) for role in ("votes", "forwarded"))
            return Position(count, count, ids=fields["ids"], votes={partition: votes}, forwarded=forwarded)
        return msgspec.json.decode(head.position, type=Position) if fields else None

    def recreated(self, topics: Topics) -> set[str]:
        """The roles whose topics are no longer those that this position is in."""
        return {role for role, topic in topics._asdict().items() if self.ids.get(role, topic.id) != topic.id}

    def save(self, head: Head) -> None:
        head.position = msgspec.Raw(msgspec.json.encode(self))
