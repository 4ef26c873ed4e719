"""One partition's committed records, in one LMDB file.

Nothing is synced to the disk. A killed process leaves the file whole, and whatever a power cut or a bad disk
does to it is found by the records' checksums. The changelog then fills it again.

Checksums can't show a record that is missing: after damage to a key, a lookup may not find a thread's
manifest, and the thread would start again from nothing. So a second LMDB table also lists the threads' ids,
and a thread counts as new only if neither table has it.
"""

import os
import threading
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any

import lmdb
import msgspec

from betarank.errors import Failure
from betarank.state.changelog import Record
from betarank.state.checksums import Damaged, is_intact_json, seal_json
from betarank.state.record_keys import MANIFEST, end_of

KEY_BYTES_MAX = 511
"""LMDB's limit."""

# Bytes mapped at first. The map doubles as the file grows, since it counts against `ulimit -v`.
_MAP_BYTES_MIN = 2**22
# Records in one transaction. LMDB copies each memory page that they change, and never frees those copies.
_RECORDS_AT_ONCE = 256
_BOOKMARK = b"bookmark"
# The part of a manifest's key that the list of threads has: its id, after the slash.
_LISTED = slice(len(MANIFEST) - 1, None)
# What LMDB raises when the fault is the machine's and not the file's: a full disk, or an error of the system.
_NOT_DAMAGE = (lmdb.Error, lmdb.DiskError, lmdb.MemoryError, lmdb.LockError, lmdb.ReadonlyError)


class Bookmark(msgspec.Struct):
    """How far the store has followed the changelog. It may also hold some of the records after that."""

    offset: int
    """The offset to go on reading from. The changelog always has a head at or after it."""
    caught_up: float
    """When we last reached the changelog's end, or else began to read it, in seconds since 1970."""
    audited: bool = False
    """Whether all that the store was filled with has been checked."""


class LocalStore:
    """Any Python thread may call it, as a lock serialises the calls. They raise `Damaged` or `Failure`."""

    def __init__(self, path: Path, locked_file: int) -> None:
        """The store owns the file descriptor, and its lock, until `close`."""
        self.path, self._file, self._turn = path, locked_file, threading.RLock()
        self._environment: Any = None
        self._last_commit = 0

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if not keys:
            return []
        with self._transaction() as transaction:
            return list(map(transaction.get, keys))

    def scan(self, start: bytes, end: bytes, count: int) -> list[tuple[bytes, bytes]]:
        """The first `count` records with keys from `start` up to, but not including, `end`."""
        with self._transaction() as transaction:
            cursor = transaction.cursor()
            records = cursor.iternext() if cursor.set_range(start) else ()
            found = list(islice(takewhile(lambda record: record[0] < end, records), count))
        if found and found[0][0] < start:  # The keys are out of order, so a caller might loop without end.
            raise Damaged.record(start, "out of reach")
        return found

    def neighbours(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The records just before and after each of these keys, which a lookup has not found."""
        found, after = set(), b""
        with self._transaction() as transaction:
            cursor = transaction.cursor()
            for key in sorted(keys):
                if key < after:
                    continue  # It has the same neighbours as the last.
                before, after = b"", b"\xff"
                if has_next := cursor.set_range(key):
                    after = cursor.key()
                    found.add(cursor.item())
                if cursor.prev() if has_next else cursor.last():
                    before = cursor.key()
                    found.add(cursor.item())
                if not before < key < after:
                    raise Damaged.record(key, "out of reach")
        if len(records := dict(found)) < len(found):
            raise Damaged("two records have the same key")
        return records

    def check_new(self, keys: Sequence[bytes]) -> None:
        """Raise `Damaged` if the list of threads has one of these manifests, which a lookup has not found."""
        with self._transaction() as transaction:
            for key in keys:
                if transaction.get(key[_LISTED], db=self._threads) is not None:
                    raise Damaged.record(key, "out of reach")

    @property
    def bookmark(self) -> Bookmark | None:
        with self._transaction() as transaction:
            value = transaction.get(_BOOKMARK, db=self._notes)
        if value is not None and not is_intact_json(value):
            raise Damaged.record(_BOOKMARK)
        return value and msgspec.json.decode(value, type=Bookmark)

    def write(self, records: Sequence[Record], bookmark: Bookmark) -> None:
        """Store committed records of distinct keys. A crash can leave some of them, and the old bookmark."""
        ordered, start = sorted(records, key=itemgetter(0)), 0
        with self._turn:
            while start <= len(ordered):
                some = ordered[start : start + _RECORDS_AT_ONCE]
                try:
                    self._write(some, bookmark if len(some) < _RECORDS_AT_ONCE else None)
                    start += _RECORDS_AT_ONCE
                except _MapFull:
                    with self._errors():
                        self._environment.set_mapsize(2 * self._environment.info()["map_size"])
            # LMDB doesn't write free memory pages at the file's end, which `_open` would take for damage.
            if self.nbytes < self._pages_bytes:
                with self._errors():
                    os.ftruncate(self._file, self._pages_bytes)

    @property
    def nbytes(self) -> int:
        return os.fstat(self._file).st_size

    def clear(self) -> None:
        with self._turn:
            self._close_environment()
            os.ftruncate(self._file, 0)

    def close(self) -> None:
        with self._turn:
            self._close_environment()
            os.close(self._file)
            self._file = -1

    def _write(self, records: list[Record], bookmark: Bookmark | None) -> None:
        first, end = (bisect_left(records, key, key=itemgetter(0)) for key in (MANIFEST, end_of(MANIFEST)))
        listed = [(key[_LISTED], value and b"") for key, value in records[first:end]]
        with self._transaction(write=True) as transaction:
            _put(transaction, self._records, records[:first])
            added = _put(transaction, self._records, records[first:end])
            if added != _put(transaction, self._threads, listed, overwrite=False):
                raise Damaged("a thread's record is out of reach")
            _put(transaction, self._records, records[end:])
            if bookmark:
                transaction.put(_BOOKMARK, seal_json(msgspec.json.encode(bookmark)), db=self._notes)

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[Any]:
        with self._turn, self._errors():
            if not self._environment:
                self._open()
            with self._environment.begin(self._records, write=write) as transaction:
                # If an older copy has replaced the file, its records' checksums are right, but its id is not.
                if transaction.id() - write != self._last_commit:
                    raise Damaged("the file has been overwritten")
                yield transaction
            if write:
                self._last_commit = self._environment.info()["last_txnid"]

    def _open(self) -> None:
        """Open the file by its descriptor, so that it is the one that we locked, even if it was deleted."""
        size = self.nbytes
        try:
            self._environment = lmdb.open(
                f"/dev/fd/{self._file}", max(2 * size, _MAP_BYTES_MIN), subdir=False, lock=False, sync=False,
                readahead=False, max_dbs=3,
            )  # fmt: skip
            if self.nbytes < self._pages_bytes:
                raise Damaged("the file is cut short")  # Reading past its end would kill the process.
            names = b"records", b"threads", b"notes"
            self._records, self._threads, self._notes = map(self._environment.open_db, names)
            self._last_commit = self._environment.info()["last_txnid"]
        except (lmdb.Error, Damaged) as error:
            self._close_environment()
            # A damaged header can cause any error, so blame the file unless it was empty. If the machine is
            # at fault, the error comes again once the file has been emptied.
            if size:
                raise Damaged(str(error)) from None
            raise

    @property
    def _pages_bytes(self) -> int:
        return int((self._environment.info()["last_pgno"] + 1) * self._environment.stat()["psize"])

    def _close_environment(self) -> None:
        if self._environment:
            self._environment.close()
        self._environment = None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except lmdb.MapFullError:
            raise _MapFull from None
        except (lmdb.Error, OSError) as error:
            if isinstance(error, lmdb.Error) and type(error) not in _NOT_DAMAGE:
                raise Damaged(str(error)) from None
            raise Failure(
                f"cannot use {self.path}, so its disk may be full ({error}). No vote is lost, as Kafka has "
                "them all. Make room, delete that file or choose another --data or TMPDIR, and start again"
            ) from None


def _put(transaction: Any, table: Any, records: Sequence[Record], *, overwrite: bool = True) -> int:
    """Returns by how many keys the table has grown."""
    if not records:
        return 0
    before = transaction.stat(table)["entries"]
    values = [record for record in records if record[1] is not None]
    if len(values) < len(records):
        for key, value in records:
            if value is None:
                transaction.delete(key, db=table)
    transaction.cursor(table).putmulti(values, overwrite=overwrite)
    return int(transaction.stat(table)["entries"] - before)


class _MapFull(Exception):
    """The transaction was undone: enlarge the map and try again."""
