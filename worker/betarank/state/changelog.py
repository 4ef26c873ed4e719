"""Reading and writing a partition's records.

Committed records are in the store. New ones are *staged* here until the checkpoint takes them, and a read
sees a staged record in place of the stored one.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import compress
from operator import ne, not_, xor
from typing import Any, Protocol

import msgspec
import numpy as np

from betarank.columns.arrays import Flags, Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.state.checksums import CHECKSUM_BYTES, Damaged, as_numbers, checksums_of, payloads_of, verified
from betarank.state.head import Contents, Head
from betarank.state.record_keys import FORMAT_1, FORMAT_1_POSITION, HEAD, MANIFEST, end_of

# The records that `in_batches` reads at once, each of about 64 KiB at most, and Python's bytes for each.
_RECORDS_AT_ONCE, _RECORD_BYTES = 32, 150

Record = tuple[bytes, bytes | None]
"""A key and its value, which is None for a tombstone."""


class Store(Protocol):
    """The last committed value of each key. The state only reads it, and the partition's owner writes it."""

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, end: bytes, count: int) -> list[tuple[bytes, bytes]]:
        """The first `count` records from the key `start` on, and before the key `end`."""

    def neighbours(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The records just before and after where each of these missing keys would stand."""

    def check_new(self, keys: Sequence[bytes]) -> None:
        """These manifests were not found. Raise `Damaged` if any was stored, and has been lost since."""


class MemoryStore:
    """A store for state that need not last, such as a file's."""

    def __init__(self, records: Sequence[Record] = ()) -> None:
        self.records: dict[bytes, bytes] = {}
        self._sorted: list[bytes] | None = None
        self.write(records)

    def write(self, records: Sequence[Record]) -> None:
        for key, value in records:
            if (value is None) == (key in self.records):
                self._sorted = None
            if value is None:
                self.records.pop(key, None)
            else:
                self.records[key] = value

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return list(map(self.records.get, keys))

    def scan(self, start: bytes, end: bytes, count: int) -> list[tuple[bytes, bytes]]:
        keys = self._sorted = self._sorted or sorted(self.records)
        first = bisect_left(keys, start)
        return [(key, self.records[key]) for key in keys[first : first + count] if key < end]

    def neighbours(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return {}  # No disk can damage a dict.

    def check_new(self, keys: Sequence[bytes]) -> None:
        pass


def scan_all(store: Store, prefix: bytes, count: int = 1024) -> Iterator[list[tuple[bytes, bytes]]]:
    """The records whose keys begin with the prefix, `count` at a time."""
    start = prefix
    while records := store.scan(start, end_of(prefix), count):
        yield records
        start = records[-1][0] + b"\0"


def in_batches(store: Store, prefix: bytes, size: Callable[[], int]) -> Iterator[list[tuple[bytes, bytes]]]:
    """As `scan_all`, with about `size()` bytes of memory at a time."""
    batch, held = list[tuple[bytes, bytes]](), 0
    for records in scan_all(store, prefix, _RECORDS_AT_ONCE):
        batch += records
        held += sum(len(key) + len(value) + _RECORD_BYTES for key, value in records)
        if held >= size():
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def read_head(store: Store) -> Head | None:
    """The store's head, or None for a new partition. Format 1 kept the position in a record of its own."""
    value, old_position = store.get([HEAD, FORMAT_1_POSITION])
    head = Head.load(value) if value else None
    if head and old_position and bytes(head.position) == b"null":
        head.position = msgspec.Raw(old_position)
    return head


def add_to(contents: Contents, keys: Sequence[bytes], checksums: Ints, sign: int) -> None:
    """Add these keys and checksums to the head's sums, or with a `sign` of -1 take them out.

    A record that is only rewritten gives no key, and the difference between its checksums.
    """
    contents.records += sign * len(keys)
    contents.checksums = (contents.checksums + sign * int(checksums.sum())) % 2**64
    numbers = (int.from_bytes(key, "little") for key in keys)
    contents.keys = f"{reduce(xor, numbers, int(contents.keys, 16)):x}"


class Changelog:
    """The store and the staged records. Every read tests the checksums, and raises `Damaged` if one fails."""

    def __init__(self, store: Store, head: Head) -> None:
        self.store, self.head = store, head
        self._staged: dict[bytes, bytes | None] = {}
        self.staged_bytes = 0

    def read(self, keys: Sequence[bytes], among: Flags | None = None) -> tuple[Texts, Ints]:
        """The payloads of records that must exist, end to end, and their checksums.

        With `among`, only those keys are read. The others are `ABSENT`, and have a checksum of 0.
        """
        keys = keys if among is None else list(compress(keys, among.tolist()))
        values = self._get(keys)
        if None in values:
            raise Damaged.record(keys[values.index(None)], "missing")
        return _unpack(keys, values, among)

    def find(self, keys: Sequence[bytes]) -> tuple[Texts, Ints] | None:
        """As `read`, for records of one kind that may not exist. It gives None if none does."""
        values = self._get(keys)
        exists = [value is not None for value in values]
        if missing := list(compress(keys, map(not_, exists))):
            (self.store.check_new if missing[0].startswith(MANIFEST) else self._check_absence)(missing)
        if not any(exists):
            return None
        found_keys, found_values = list(compress(keys, exists)), list(compress(values, exists))
        return _unpack(found_keys, found_values, np.array(exists, np.bool_))

    def scan(self, prefix: bytes, start: bytes, count: int) -> tuple[list[bytes], Texts, Ints]:
        """Read the first `count` records from `prefix + start` on, and give their keys less the prefix.

        It finds only keys that are in the store, but reads their staged values if they have any.
        """
        records = self.store.scan(prefix + start, end_of(prefix), count)
        keys, stored = [key for key, _ in records], [value for _, value in records]
        values = [self._staged.get(key) or value for key, value in records]
        if values != stored:
            verified(keys, stored)  # A damaged key could pass for one that is staged.
        # A damaged key could also make the scan start too late, or end too soon.
        edges = [prefix + start, *(key + b"\0" for key in keys[-1:] if len(keys) < count)]
        self._check_absence([key for key in edges if key not in keys[:1]])
        return [key[len(prefix) :] for key in keys], *_unpack(keys, values, None)

    def list_keys(self, prefix: bytes, start: bytes, count: int) -> list[bytes]:
        """As `scan`, for the keys alone."""
        return self.scan(prefix, start, count)[0]

    def write(self, keys: Sequence[bytes], payloads: Texts, *, only_changed: bool = False) -> Ints:
        """Stage records without counting them in the head, as for parts of runs. Returns their checksums.

        With `only_changed`, a record that has this value already is left out.
        """
        data, ends = payloads.data.data, (payloads.start + payloads.size).tolist()
        spans = zip(payloads.start.tolist(), ends, strict=True)
        values = [data[start:end].tobytes() for start, end in spans]
        checksums = checksums_of(keys, values)
        for at, checksum in enumerate(checksums):
            values[at] += checksum
        if only_changed:
            differs = list(map(ne, values, self._get(keys)))
            keys, values = list(compress(keys, differs)), list(compress(values, differs))
        self._staged.update(zip(keys, values, strict=True))
        self.staged_bytes += sum(map(len, keys)) + sum(map(len, values))
        return as_numbers(checksums)

    def delete(self, keys: Sequence[bytes]) -> None:
        """Stage tombstones for records that the head doesn't count."""
        self._staged.update(dict.fromkeys(keys))
        self.staged_bytes += sum(map(len, keys))

    def replace(self, keys: Sequence[bytes], payloads: Texts, old_checksums: Ints | None = None) -> None:
        """Stage manifests, chores or roster records, and keep the head's sums over them right.

        `old_checksums` has those of the records that they replace, or 0 for a new key. Without it they are
        read.
        """
        if old_checksums is None:
            old_checksums = found[1] if (found := self.find(keys)) else np.zeros(len(keys), np.int64)
        new_keys = list(compress(keys, (old_checksums == 0).tolist()))
        add_to(self.head.contents, new_keys, self.write(keys, payloads) - old_checksums, 1)

    def remove(self, keys: Sequence[bytes]) -> None:
        """Stage tombstones for manifests or chores, and take them out of the head's sums."""
        add_to(self.head.contents, keys, self.read(keys)[1], -1)
        self.delete(keys)

    def take_staged(self) -> list[Record]:
        """The checkpoint's records, with the head last. They must be stored before anything more is read."""
        staged, self._staged, self.staged_bytes = self._staged, {}, 0
        return [*staged.items(), (HEAD, self.head.dump())]

    def _get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        stored = self.store.get(keys)
        return list(map(self._staged.get, keys, stored)) if self._staged else stored

    def _check_absence(self, keys: list[bytes]) -> None:
        """Raise `Damaged` if one of these keys only seems to be missing, because its bytes are damaged.

        Such a record would stand next to where the key should be, and would fail its checksum.
        """
        found = self.store.neighbours(keys)
        if head := found.pop(HEAD, None):
            Head.load(head)
        if self.head.migration:
            found = {key: value for key, value in found.items() if not FORMAT_1.fullmatch(key)}
        verified(list(found), list(found.values()))


def _unpack(keys: Sequence[bytes], values: list[Any], among: Flags | None) -> tuple[Texts, Ints]:
    """Test the records and join their payloads. With `among`, they are spread to where that is true."""
    checksums = verified(keys, values)
    size = np.fromiter(map(len, values), np.int64, len(values)) - CHECKSUM_BYTES
    if among is not None and len(among) > len(keys):
        found = size, checksums
        size, checksums = np.full(len(among), ABSENT), np.zeros(len(among), np.int64)
        size[among], checksums[among] = found
    return Texts.cut(payloads_of(values), size), checksums
