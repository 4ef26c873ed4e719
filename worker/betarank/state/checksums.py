"""Every record ends in a checksum of its key and its payload."""

import io
from collections.abc import Iterable, Sequence
from operator import itemgetter

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_hexdigest, xxh3_64_intdigest

from betarank.columns.arrays import Bytes, Ints

CHECKSUM_BYTES = 8
_payload_of = itemgetter(slice(-CHECKSUM_BYTES))
_JSON_TAIL = b',"checksum":"%b"}'


class Damaged(Exception):
    """The records are not those that were written.

    Read the changelog anew into an empty store. If that has the same fault, stop the worker.
    """

    @staticmethod
    def record(key: bytes, state: str = "damaged") -> "Damaged":
        return Damaged(f"the record {key.decode(errors='replace')!r} is {state}")


def checksums_of(keys: Iterable[bytes], payloads: Iterable[bytes]) -> list[bytes]:
    """The checksum of each payload. The key's hash is its seed, so it fails under any other key."""
    return list(map(xxh3_64_digest, payloads, map(xxh3_64_intdigest, keys)))


def as_numbers(checksums: list[bytes]) -> Ints:
    return np.frombuffer(bytearray().join(checksums), "<i8")


def verified(keys: Sequence[bytes], values: Sequence[bytes]) -> Ints:
    """The checksums of these records. Raises `Damaged` unless each value ends in its own."""
    checksums = checksums_of(keys, map(_payload_of, values))
    if not all(map(bytes.endswith, values, checksums)):
        damaged = [*map(bytes.endswith, values, checksums)].index(False)
        raise Damaged.record(keys[damaged])
    return as_numbers(checksums)


def payloads_of(values: Iterable[bytes]) -> Bytes:
    """The values without their checksums, end to end."""
    joined = io.BytesIO()
    joined.writelines(map(_payload_of, values))  # `join` would hold a copy of every payload at once.
    return np.frombuffer(joined.getbuffer(), np.uint8)


def seal_json(text: bytes) -> bytes:
    """The same object with a checksum as its last field. Every release must be able to parse the head."""
    return text[:-1] + _JSON_TAIL % xxh3_64_hexdigest(text).encode()


def is_intact_json(value: bytes) -> bool:
    return value == seal_json(value.rpartition(b',"checksum"')[0] + b"}")
