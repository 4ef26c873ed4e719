"""Every record ends in a checksum of its key and its payload."""

from collections.abc import Iterable, Sequence

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_hexdigest, xxh3_64_intdigest

from betarank.columns.arrays import Ints

CHECKSUM_BYTES = 8
_JSON_TAIL = b',"checksum":"%b"}'


class Damaged(Exception):
    """The records are not those that were written: read the changelog anew, and stop if it has the same."""

    @staticmethod
    def record(key: bytes, state: str = "damaged") -> "Damaged":
        return Damaged(f"the record {key.decode(errors='replace')!r} is {state}")


def checksums_of(keys: Iterable[bytes], payloads: Iterable[bytes | memoryview]) -> list[bytes]:
    return list(map(xxh3_64_digest, payloads, map(xxh3_64_intdigest, keys)))


def as_numbers(checksums: list[bytes]) -> Ints:
    return np.frombuffer(bytearray().join(checksums), "<i8")


def unseal(keys: Sequence[bytes], values: Sequence[bytes]) -> tuple[list[memoryview], Ints]:
    """The payloads and their checksums, or `Damaged`."""
    payloads = [memoryview(value)[:-CHECKSUM_BYTES] for value in values]
    checksums = checksums_of(keys, payloads)
    if not all(map(bytes.endswith, values, checksums)):
        damaged = [*map(bytes.endswith, values, checksums)].index(False)
        raise Damaged.record(keys[damaged])
    return payloads, as_numbers(checksums)


def seal_json(text: bytes) -> bytes:
    """The same object with a checksum as its last field. Every release must be able to parse the head."""
    return text[:-1] + _JSON_TAIL % xxh3_64_hexdigest(text).encode()


def is_intact_json(value: bytes) -> bool:
    return value == seal_json(value.rpartition(b',"checksum"')[0] + b"}")
