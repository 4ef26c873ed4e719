"""How far a partition has read, and whether Kafka still holds what comes next."""

import logging

import msgspec

from betarank.errors import Failure
from betarank.stream.reader import Reader
from betarank.stream.topics import NEW_PREFIX

log = logging.getLogger(__name__)

POSITION = b"position"


class Position(msgspec.Struct):
    """A changelog record that every checkpoint writes. The consumer group's offsets are only for show."""

    partitions: int
    ids: dict[str, str]
    """Kafka's id for the topic of each role."""
    offsets: dict[str, int]
    """The next offset of the votes topic and of the forwarded topic."""


async def resume(reader: Reader, offset: int, topic_id: str, accept_gap: bool) -> None:
    """Set the reader to go on from an offset in the topic that had this id."""
    first, end = await reader.bounds()
    recreated = topic_id != reader.topic.id
    reader.position = first if recreated else min(max(offset, first), end)
    if recreated:
        gap = "was deleted and created again, so votes that were never counted may be lost"
    elif offset < first:
        gap = f"has lost offsets {offset} to {first - 1} unread, to retention or deletion"
    elif offset > end:
        gap = f"was cut back from offset {offset} to {end}, so later votes may be lost"
    else:
        return
    if not accept_gap:
        raise Failure(
            f"{reader.name} {gap}: start once with --accept-gap to go on without them, or {NEW_PREFIX}"
        )
    log.warning("%s %s: going on from offset %d", reader.name, gap, reader.position)
