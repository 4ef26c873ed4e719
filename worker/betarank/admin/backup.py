"""Writing all state to one file, while votes flow. It only reads from Kafka."""

import time
from contextlib import closing
from pathlib import Path

from betarank.admin.backup_file import FRAME_BYTES, PARCELS, Parcels, Summary, Writer, replacing
from betarank.admin.changelog_copy import ChangelogCopy
from betarank.admin.cut import Cut
from betarank.admin.kafka_access import find_topics
from betarank.admin.progress import Progress, part_of
from betarank.admin.resources import Resources
from betarank.disk.folder import temporary_store
from betarank.disk.local_store import Bookmark
from betarank.kafka.offsets import ends_of
from betarank.kafka.requests import READ_COMMITTED
from betarank.order.methods import Method
from betarank.state.cache import Limit
from betarank.state.changelog import in_batches
from betarank.state.head import Head
from betarank.state.partition import PartitionState
from betarank.state.record_keys import HEAD, PREFIXES
from betarank.stream.layout import last_head, refuse_half_moved
from betarank.stream.position import Position


async def back_up(resources: Resources, path: Path, progress: Progress) -> list[Head]:
    """Returns the partitions' heads."""
    cluster = resources.cluster
    with replacing(path) as file:
        changelog, forwarded = await find_topics(cluster, "changelog", "forwarded")
        began = time.time_ns() // 10**6
        starts = await ends_of(cluster, forwarded, READ_COMMITTED)  # Before any state is copied: see `Cut`.
        if first := await last_head(cluster, changelog, 0):
            refuse_half_moved(first)
        count = position.partitions if first and (position := Position.of(first, 0)) else 1
        heads, positions, checkpoints = list[Head](), list[Position | None](), list[int]()
        for partition in range(count):
            with closing(temporary_store()) as store:
                copy = ChangelogCopy(cluster, changelog, partition, store)
                head = await copy.checked(part_of(progress, partition, count))
                refuse_half_moved(head)
                positions.append(Position.of(head, partition))
                checkpoints.append(head.checkpoint)
                with copy.blaming_damage():
                    heads.append(_converted(copy, head, resources.limit))
                _add_records(file, copy, heads[-1])
            progress((partition + 1) / count)
        cut = Cut.of(positions, checkpoints)
        frame, size = Parcels(), 0
        async for parcel in cut.in_flight(cluster, forwarded):
            frame.append(parcel)
            if (size := size + len(parcel[0])) > FRAME_BYTES:
                file.add(PARCELS, frame)
                frame, size = [], 0
        file.add(PARCELS, frame)
        await cut.note_early(cluster, forwarded, starts)
        file.finish(Summary(cluster.settings.prefix, began, cut))
    return heads


def _converted(copy: ChangelogCopy, head: Head, limit: Limit) -> Head:
    """Bring our copy of a partition of format 1 to the present format, as its next owner would."""
    if not head.migration:
        return head
    state = PartitionState(copy.store, Method(head.method, head.prior), head.top, limit)
    while state.head.migration:
        copy.store.write(state.take_changes().changelog, Bookmark(0, 0))
    return state.head


def _add_records(file: Writer, copy: ChangelogCopy, head: Head) -> None:
    file.add(copy.reader.partition, [(HEAD, head.dump())])
    for prefix in PREFIXES:
        for records in in_batches(copy.store, prefix, lambda: FRAME_BYTES):
            file.add(copy.reader.partition, records)
