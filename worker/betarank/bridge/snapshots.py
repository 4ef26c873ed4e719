"""Tables whose snapshot is taken again.

If Connect dies during its first snapshot, it starts a new one and streams from there. A row that the first
attempt sent and that was deleted before the second never gets a record. So every row of the broken attempt is
taken back, with a version just above its own. The rows that still exist have higher ones, from the second.

A later snapshot can't be treated so. It may be of some rows only, and its records don't say.
"""

import logging
from functools import partial

from betarank.bridge.changes import Change
from betarank.bridge.feed import Feed, Rewrite, Step
from betarank.bridge.head import Head, Progress, Snapshot

log = logging.getLogger(__name__)


def note(head: Head, progress: Progress, step: Step) -> None:
    for snapshot in step.snapshots:
        if all(snapshot.id != other.id for other in progress.snapshots):
            progress.snapshots = sorted([*progress.snapshots, snapshot])
    if step.streaming_since:
        head.streaming_since = min(step.streaming_since, head.streaming_since or step.streaming_since)


def is_repeated(progress: Progress, feeds: list[Feed]) -> bool:
    """Whether a table has had another snapshot, and all that came before it has been read."""
    if len(progress.snapshots) < 2:
        return False
    return all(feed.place.version >= progress.snapshots[1].time or not feed.reader.behind for feed in feeds)


def taking_back(head: Head, topic: str) -> Rewrite | None:
    """For a table that `is_repeated`: how to read its records again, if the earlier snapshot broke off."""
    later = head.topics[topic].snapshots[1]
    if head.streaming_since and head.streaming_since < later.time:
        log.warning(
            "%s has a new snapshot. Rows that were deleted while the connector was not streaming have no "
            "record: look for them with `betarank verify --against`",
            topic,
        )
        return None
    log.info(
        "the snapshot of %s began again, so the rows that only the earlier one had are taken back", topic
    )
    return partial(_take_back, later)


def _take_back(later: Snapshot, change: Change, version: int) -> tuple[Change, int] | None:
    if change.snapshot_id in (None, later.id) or change.time >= later.time:
        return None
    return Change(change.row, deleted=True, key=change.row), version + 1
