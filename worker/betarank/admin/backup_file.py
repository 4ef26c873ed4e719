"""A backup's file, which docs/storage.md describes: a first line, frames, and a checksum of all that."""

import os
import re
import struct
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128

from betarank.admin.cut import Cut
from betarank.admin.progress import Progress
from betarank.errors import BadInput, Failure

FORMAT = 1
"""The version of this layout. The records in it have the changelog's format, which their heads name."""

# Bytes in a frame: the size that the writer aims at, and the size above which the reader takes it for damage.
FRAME_BYTES, _FRAME_BYTES_MAX = 2**22, 2**26
PARCELS, _SUMMARY = -1, -2
"""The kinds of frame. Any kind from 0 up holds changelog records of the partition with that number."""

_NAME = b"betarank backup "
_FRAME = struct.Struct("<iI")  # A frame's kind and size.

Pairs = list[tuple[bytes, bytes]]
Parcels = list[tuple[bytes, int]]


class Summary(msgspec.Struct):
    """The last frame."""

    prefix: str
    time: int
    """When the backup began, in milliseconds since 1970."""
    cut: Cut


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._checksum = file, xxh3_128()
        self._write(b"%b%d\n" % (_NAME, FORMAT))

    def add(self, kind: int, content: Pairs | Parcels | Summary) -> None:
        payload = msgspec.msgpack.encode(content)
        self._write(_FRAME.pack(kind, len(payload)))
        self._write(payload)

    def finish(self, summary: Summary) -> None:
        self.add(_SUMMARY, summary)
        self._file.write(self._checksum.digest())

    def _write(self, data: bytes) -> None:
        self._checksum.update(data)
        self._file.write(data)


@contextmanager
def replacing(path: Path) -> Iterator[Writer]:
    """Write to a temporary file and rename it at the end, so that a failed backup leaves the last intact."""
    path = path.resolve()
    try:
        if path.exists() and not (path.is_file() and _is_backup_or_empty(path)):
            raise BadInput(f"{path} exists and is no backup: choose another name, or remove it")
        with tempfile.NamedTemporaryFile(
            dir=path.parent, prefix=f"{path.name}.", suffix=".part", delete=False
        ) as file:
            try:
                yield Writer(file)  # Its mode is 0600.
                file.flush()
                os.fsync(file.fileno())
                os.replace(file.name, path)
            finally:
                Path(file.name).unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror or error}") from None


def _is_backup_or_empty(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_NAME)) in (_NAME, b"")


class _Frame(NamedTuple):
    start: int
    size: int
    checksum: int


class Backup:
    """A file that has been read to its end and found whole. Each frame is checked again as it is used."""

    def __init__(self, file: IO[bytes], progress: Progress) -> None:
        self._file, self._frames = file, defaultdict[int, list[_Frame]](list)
        if not file.seekable():
            raise BadInput(f"{file.name} must be a file and not a pipe, as all of it is checked first")
        line, size, kind = file.readline(64), os.fstat(file.fileno()).st_size, 0
        self._check_first_line(line)
        checksum = xxh3_128(line)
        while kind != _SUMMARY:
            header = self._read(_FRAME.size)
            kind, length = _FRAME.unpack(header)
            start, payload = file.tell(), self._read(length)
            checksum.update(header)
            checksum.update(payload)
            self._frames[kind].append(_Frame(start, length, xxh3_64_intdigest(payload)))
            progress(file.tell() / size)
        if file.read(checksum.digest_size + 1) != checksum.digest():
            raise self._damaged()
        self.checksum = checksum.hexdigest()
        self.summary = msgspec.msgpack.decode(next(self._payloads(_SUMMARY)), type=Summary)

    def records(self, partition: int) -> Iterator[Pairs]:
        """The first frame has only the partition's head."""
        return (msgspec.msgpack.decode(payload, type=Pairs) for payload in self._payloads(partition))

    def parcels(self) -> Iterator[tuple[bytes, int]]:
        for payload in self._payloads(PARCELS):
            yield from msgspec.msgpack.decode(payload, type=Parcels)

    def _check_first_line(self, line: bytes) -> None:
        if not (match := re.fullmatch(_NAME + rb"([0-9]+)\n", line)):
            raise BadInput(
                f"{self._file.name} is no backup, or its start is damaged: give a file as `betarank backup` "
                "wrote it, unpacked if you have compressed it"
            )
        if int(match[1]) > FORMAT:
            raise Failure(
                f"{self._file.name} is in stored format {int(match[1])}, and this release reads up to "
                f"{FORMAT}: upgrade betarank to the release that wrote it"
            )

    def _payloads(self, kind: int) -> Iterator[bytes]:
        for frame in self._frames[kind]:
            self._file.seek(frame.start)
            payload = self._file.read(frame.size)
            if xxh3_64_intdigest(payload) != frame.checksum:
                raise Failure(f"{self._file.name} has changed since it was checked")
            yield payload

    def _read(self, size: int) -> bytes:
        if size > _FRAME_BYTES_MAX or len(data := self._file.read(size)) < size:
            raise self._damaged()
        return data

    def _damaged(self) -> BadInput:
        return BadInput(f"{self._file.name} is cut short or damaged, so nothing was restored")
