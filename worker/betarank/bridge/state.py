"""What the bridge has learnt from the change topics. It reads through a store that it is given.

| Key | Value |
| --- | --- |
| `comment/ID` | The id of its thread |
| `banned/ID` | `1`, while that voter is banned |
| `waiting/ID`, the byte 0x1F, a checkpoint and a part | A JSON array of events that wait for that comment |
| `head` | See head.py |
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from betarank.bridge.head import HEAD, Head
from betarank.bridge.translate import Event
from betarank.state.changelog import Record, Store, scan_all
from betarank.state.checksums import Damaged
from betarank.state.record_keys import end_of

# Events in one record. With the longest ids, so many stay under Kafka's 1 MB.
_WAITING_PER_RECORD = 500
# Records of waiting events that are read at once.
_RECORDS_AT_ONCE = 32


class State:
    def __init__(self, store: Store) -> None:
        self._store, self.head = store, Head.load(store.get([HEAD])[0])
        self._dirty: dict[bytes, bytes | None] = {}
        self._waiting: defaultdict[str, list[Event]] = defaultdict(list)
        self._added = 0
        """The events that have begun to wait since the last checkpoint, and their number."""

    @property
    def unsaved(self) -> int:
        """About how many records and events the next checkpoint has to store."""
        return len(self._dirty) + self._added

    def audit(self) -> None:
        """Raise `Damaged` unless the store has exactly the records that its head stands for."""
        if sum(map(_digest, scan_all(self._store, b""))) % 2**64 != self.head.digest:
            raise Damaged("the records are not those that the last checkpoint wrote")

    def threads_of(self, comments: Collection[str]) -> dict[str, str]:
        """For those whose thread is known."""
        found = zip(comments, self._get("comment/", comments), strict=True)
        return {comment: thread.decode() for comment, thread in found if thread}

    def set_thread(self, comment: str, thread: str) -> None:
        self._dirty[f"comment/{comment}".encode()] = thread.encode()

    def banned_among(self, voters: Collection[str]) -> set[str]:
        return {voter for voter, found in zip(voters, self._get("banned/", voters), strict=True) if found}

    def set_banned(self, voter: str, is_banned: bool) -> None:
        self._dirty[f"banned/{voter}".encode()] = b"1" if is_banned else None

    def add_waiting(self, comment: str, event: Event) -> None:
        self._waiting[comment].append(event)
        self.head.waiting, self._added = self.head.waiting + 1, self._added + 1

    def take_waiting(self, comment: str) -> Iterator[list[dict[str, Any]]]:
        """The events that wait for a comment, a few at a time. A checkpoint may come between two lots."""
        if recent := self._waiting.pop(comment, None):
            self.head.waiting -= len(recent)
            yield msgspec.to_builtins(recent)
        start = prefix = f"waiting/{comment}\x1f".encode()
        while self.head.waiting:
            records = self._store.scan(start, end_of(prefix), _RECORDS_AT_ONCE)
            for key, value in records:
                events, self._dirty[key] = msgspec.json.decode(value), None
                self.head.waiting -= len(events)
                yield events
            if len(records) < _RECORDS_AT_ONCE:
                break
            start = records[-1][0] + b"\0"

    def take_changes(self) -> list[Record]:
        """The next checkpoint's records, with the head last. Write them to the store before going on."""
        head, dirty = self.head, self._dirty
        head.checkpoint += 1
        old = list(zip(dirty, self._store.get(list(dirty)), strict=True))
        head.comments += sum(value is None and key.startswith(b"comment/") for key, value in old)
        for comment, events in self._waiting.items():
            for part in range(0, len(events), _WAITING_PER_RECORD):
                key = f"waiting/{comment}\x1f{head.checkpoint:x}/{part:x}".encode()
                dirty[key] = msgspec.json.encode(events[part : part + _WAITING_PER_RECORD])
        head.digest = (head.digest + _digest(dirty.items()) - _digest(old)) % 2**64
        self._dirty, self._waiting, self._added = {}, defaultdict(list), 0
        return [*dirty.items(), (HEAD, head.dump())]

    def _get(self, prefix: str, ids: Collection[str]) -> list[bytes | None]:
        keys = [(prefix + each).encode() for each in ids]
        return list(map(self._dirty.get, keys, self._store.get(keys)))


def _digest(records: Iterable[Record]) -> int:
    return sum(xxh3_64_intdigest(key + b"\0" + value) for key, value in records if value and key != HEAD)
