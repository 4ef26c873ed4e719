"""Answers that are kept until SQL changes their thread.

Every request still reads the marks, in a snapshot that began after it arrived. They list the threads that
were written lately (see `store/recent_writes.py`), so a kept answer is never older than a new one would be.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from betarank.store import recent_writes
from betarank.store.queries import PartitionHead

# Bytes that are allowed for an answer's key, with two ids of the greatest length, and for its Python objects.
_OVERHEAD_BYTES = 1200


class Answer(NamedTuple):
    body: bytes
    etag: str


class Moment(NamedTuple):
    """What one snapshot found in the marks."""

    number: int
    """It rises whenever the cache learns of a write."""
    heads: Mapping[int, PartitionHead]


class _Kept(NamedTuple):
    answer: Answer
    read_at: int
    """The number of the moment at which it was read."""
    thread_hash: int
    partition: int
    version: int


class AnswerCache:
    """Any Python thread may call it. When it is full, the answer that was used longest ago is dropped."""

    def __init__(self, bytes_max: int) -> None:
        self._bytes_left, self._lock = bytes_max, threading.Lock()
        self._kept: OrderedDict[Hashable, _Kept] = OrderedDict()
        self._latest = Moment(0, {})
        self._changed_at = [0] * recent_writes.THREAD_HASHES
        """For each hash, the number of the last moment that found such a thread changed."""
        self._all_changed_at = 0
        """The number of the last moment that could not tell which threads had changed."""

    def catch_up(self, heads: Mapping[int, PartitionHead]) -> Moment | None:
        """Learn from a snapshot's marks. None means that the snapshot can neither use answers nor add any."""
        with self._lock:
            seen, number = self._latest.heads, self._latest.number + 1
            if heads == seen:
                return self._latest
            if not all(head.recent_writes for head in heads.values()):
                return None  # Release 0.1.0 wrote them, and it lists no threads.
            changed = _changed_threads(seen, heads)
            if changed is None and _changed_threads(heads, seen) is not None:
                return None  # A later snapshot, in another Python thread, came here first.
            if changed is None:
                self._all_changed_at = number
            for thread_hash in changed or ():
                self._changed_at[thread_hash] = number
            self._latest = Moment(number, heads)
            return self._latest

    def get(self, key: Hashable, moment: Moment) -> Answer | None:
        with self._lock:
            if not (kept := self._kept.get(key)):
                return None
            changed_at = max(self._changed_at[kept.thread_hash], self._all_changed_at)
            if not changed_at <= kept.read_at <= moment.number:
                return None
            self._kept.move_to_end(key)
        # `version` rises with other threads too. No id can match, as JSON escapes the quotes inside a string.
        old, new = (
            b',"version":%d,' % each for each in (kept.version, moment.heads[kept.partition].checkpoint)
        )
        return Answer(kept.answer.body.replace(old, new, 1), kept.answer.etag)

    def put(self, key: Hashable, moment: Moment, thread: str, partition: int, answer: Answer) -> None:
        """Keep an answer that depends on this thread alone."""
        thread_hash, version = recent_writes.thread_hash(thread.encode()), moment.heads[partition].checkpoint
        with self._lock:
            if replaced := self._kept.pop(key, None):
                self._bytes_left += _size(replaced.answer)
            self._kept[key] = _Kept(answer, moment.number, thread_hash, partition, version)
            self._bytes_left -= _size(answer)
            while self._bytes_left < 0:
                self._bytes_left += _size(self._kept.popitem(last=False)[1].answer)


def _size(answer: Answer) -> int:
    return len(answer.body) + _OVERHEAD_BYTES


def _changed_threads(seen: Mapping[int, PartitionHead], now: Mapping[int, PartitionHead]) -> list[int] | None:
    """Their hashes, or None if the marks don't tell. After a resize, any partition may write any thread."""
    if seen.keys() != now.keys():
        return None
    changed = []
    for partition, head in now.items():
        before, after = seen[partition].recent_writes, head.recent_writes
        if before != after:
            threads = recent_writes.changed_since(before, after) if before and after else None
            if threads is None:
                return None
            changed += threads
    return changed
