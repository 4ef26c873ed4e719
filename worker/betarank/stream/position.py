"""How far a partition has read. The head of every checkpoint holds it."""

import msgspec

from betarank.stream.trail import Trail


class Position(msgspec.Struct, omit_defaults=True):
    """The keys of its dicts are the topics' roles. The group's offsets never decide where to read."""

    partitions: int
    ids: dict[str, str]
    """Kafka's id for each topic."""
    offsets: dict[str, int]
    """The next offset to read."""
    epochs: dict[str, int] = {}
    """The leader epoch of the record before that offset."""
    trails: dict[str, Trail] = {}
    sought: dict[str, Trail] = {}
    """The trail in an earlier topic of the same name, until the copies of its records have been passed."""
    clock: int = 0
    """The least event time that the next record of the votes topic can get."""
    timestamp: int = 0
    """That of this record as it was written. A tool that copies topics may give it another."""
    earlier_changelogs: list[str] = []
    """The ids of the changelogs that this one is a copy of."""
