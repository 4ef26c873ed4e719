"""Taking back the rows that a new snapshot lacks.

Connect takes a new snapshot if it dies during one or soon after, or loses its place in the database's log. It
then streams from the new one, so a row that was deleted in between never gets a record. We keep no list of
votes to compare it with. Instead every earlier record of the topic is sent again as a deletion, with a
version just above its own. The rows that still exist have higher ones from the snapshot, and stay.

That would be a disaster for a snapshot of only some rows, which an operator can ask for with a signal. Such a
snapshot is known by its `source.sequence`, and as a second guard by having under half the rows of another.
"""

import logging
from functools import partial

from betarank.bridge.changes import Change
from betarank.bridge.feed import Feed, Rewrite
from betarank.bridge.head import Progress, Snapshot

log = logging.getLogger(__name__)


def next_to_settle(progress: Progress, feeds: list[Feed]) -> Snapshot | None:
    """A snapshot of one table that has not been dealt with, and that all its `feeds` have read to the end."""
    for snapshot in progress.snapshots.values():
        if snapshot.has_first_row and snapshot.end and not snapshot.is_settled:
            is_read = all(feed.place.version >= snapshot.end or not feed.reader.behind for feed in feeds)
            return snapshot if is_read else None
    return None


def taking_back(progress: Progress, snapshot: Snapshot, topic: str) -> Rewrite | None:
    """How to read the topic's earlier records again, if the snapshot is of the whole table."""
    earlier = [other.rows for other in progress.snapshots.values() if other.start < snapshot.start]
    if snapshot.is_whole and 2 * snapshot.rows >= max(earlier, default=0):
        if earlier:
            log.info("%s has a new snapshot, so the rows that it lacks are taken back", topic)
        return partial(_take_back, snapshot.start)
    if earlier:
        log.warning(
            "%s has a new snapshot, which may be of some rows only, so it takes no row back. If rows were "
            "deleted while the connector was not streaming, `betarank verify --against` names their comments",
            topic,
        )
    return None


def _take_back(start: int, change: Change, version: int) -> tuple[Change, int] | None:
    if change.deleted or change.time >= start:
        return None
    return Change(change.row, deleted=True, key=change.row), version + 1
