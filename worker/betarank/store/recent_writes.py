"""Which threads a partition's last few SQL transactions changed.

The list is stored with the partition's mark, in a row that every transaction rewrites anyway. A reader that
compares it with the list that it saw before learns which of its answers still hold, and reads no comment.
"""

import secrets
import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

# Transactions in the list. A partition makes about four a second, so a reader may look away for a second.
WRITES_MAX = 6
# Bytes of hashes in the list. The row stays under the 2 KB from which PostgreSQL moves a value to TOAST.
HASH_BYTES_MAX = 1700

THREAD_HASHES = 2**16
"""Threads are listed by a hash below this. One that shares a changed thread's hash is read again in vain."""


class Write(NamedTuple):
    id: int
    """Random, because a count would repeat with other rows after a restore or a fail-over."""
    hashes: bytes
    """Two bytes for each thread. The oldest write lists none, as a reader needs only the writes after it."""


encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(list[Write]).decode


def thread_hash(thread: bytes) -> int:
    return zlib.crc32(thread) % THREAD_HASHES


def with_write(earlier: list[Write], threads: Iterable[bytes]) -> list[Write]:
    """The list, newest first, after a write to these threads. With no `earlier`, any may have changed."""
    hashes = set(map(thread_hash, threads))
    writes = [Write(secrets.randbits(63), struct.pack(f"<{len(hashes)}H", *hashes)), *earlier][:WRITES_MAX]
    while sum(len(write.hashes) for write in writes[:-1]) > HASH_BYTES_MAX:
        writes.pop()
    return [*writes[:-1], Write(writes[-1].id, b"")]


def changed_since(seen: bytes, now: bytes) -> list[int] | None:
    """The hashes of the threads written between two encoded lists, or None if `now` does not reach back.

    >>> first = with_write([], [b"a"])
    >>> second = with_write(first, [b"b"])
    >>> changed_since(encode(first), encode(second)) == [thread_hash(b"b")]
    True
    >>> changed_since(encode(second), encode(first)) is None
    True
    """
    last_seen, hashes = _decode(seen)[0].id, b""
    for write in _decode(now):
        if write.id == last_seen:
            return list(struct.unpack(f"<{len(hashes) // 2}H", hashes))
        hashes += write.hashes
    return None
