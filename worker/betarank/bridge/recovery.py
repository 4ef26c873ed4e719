"""Bringing the bridge's local store up to date with its topic, `<prefix>.bridge`."""

import asyncio
import logging
import time
from contextlib import closing

from betarank.bridge.state import State
from betarank.disk.local_store import KEY_BYTES_MAX, Bookmark, LocalStore
from betarank.errors import Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.reader import OutOfRange, Reader
from betarank.state.checksums import Damaged

log = logging.getLogger(__name__)


async def recover(cluster: Cluster, topic: Topic, store: LocalStore) -> tuple[State, int]:
    """The state as of the last checkpoint, and the offset after it. No earlier bridge may still write."""
    try:
        return await _read_on(cluster, topic, store)
    except Damaged as damage:
        log.warning("the local copy of %s is filled anew, as %s", topic.name, damage)
    store.clear()
    try:
        return await _read_on(cluster, topic, store)
    except Damaged as damage:
        raise Failure(
            f"in {topic.name}, {damage}. Delete that topic, have the connector take a new snapshot, and "
            "start once with --accept-gap"
        ) from None


async def _read_on(cluster: Cluster, topic: Topic, store: LocalStore) -> tuple[State, int]:
    if not (bookmark := store.bookmark):
        store.clear()
    with closing(Reader(cluster, topic, 0)) as reader:
        first, end = await reader.bounds()
        reader.position = bookmark.offset if bookmark else 0
        if not first <= reader.position <= end:
            raise Damaged("the topic has lost records")
        while reader.position < end or reader.behind:
            try:
                records = dict((await reader.read()).pairs())
            except OutOfRange:
                raise Damaged("the topic has lost records") from None
            usable = [(key, value) for key, value in records.items() if 0 < len(key) <= KEY_BYTES_MAX]
            await asyncio.to_thread(store.write, usable, Bookmark(reader.position, time.time()))
    state = State(store)
    await asyncio.to_thread(state.audit)
    return state, reader.position
