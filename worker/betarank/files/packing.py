"""A file's bytes without their compression, which the first of them tell."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from betarank.errors import BadInput

# Bytes that are looked at to tell a file's format. Blank lines or a title may come first.
_HEAD_BYTES = 2**16

ENDINGS = (".gz", ".zst", ".zstd", ".bz2", ".xz")


class Damaged(BadInput):
    """A compressed file can't be read any further."""


def _open_zstd(file: io.BufferedReader) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


_PACKINGS: dict[str, tuple[bytes, Callable[[io.BufferedReader], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "zstd": (rb"\(\xb5/\xfd|[P-_]\*M\x18", _open_zstd),  # The second is a frame to skip, as pzstd writes.
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}


class _Stream(io.RawIOBase):
    """Gives what `read` gives, after some bytes that were taken from it already. It closes nothing."""

    def __init__(self, read: Callable[[int], bytes], taken: bytes) -> None:
        self._read, self._taken = read, io.BytesIO(taken)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._taken.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def unpacked(file: io.BufferedReader) -> tuple[bytes, io.BufferedReader]:
    """The first bytes of the content, and all of it. Reading it may raise `Damaged`."""
    head = file.read(_HEAD_BYTES)
    if file.seekable():
        file.seek(-len(head), io.SEEK_CUR)
    else:
        file = io.BufferedReader(_Stream(file.read, head))
    for name, (magic, open_packed) in _PACKINGS.items():
        if re.match(magic, head):
            read = _reader(name, open_packed(io.BufferedReader(_Stream(file.read, b""))))
            head = read(_HEAD_BYTES)
            return head, io.BufferedReader(_Stream(read, head))
    return head, file


def _reader(packing: str, stream: Any) -> Callable[[int], bytes]:
    def read(size: int) -> bytes:
        try:
            return stream.read(size)  # type: ignore[no-any-return]
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if "too much memory" in str(error):
                raise Damaged(
                    "this zstd file was made with --long, and needs a window of over 128 MiB. "
                    "Give it on standard input, from: zstd -dc --long=31 FILE"
                ) from None
            raise Damaged(f"the {packing} file is damaged or cut short ({error})") from None

    return read


@contextmanager
def seekable(file: io.BufferedReader) -> Iterator[io.BufferedReader]:
    """The file itself or, if it is a pipe, the rest of it in a temporary file."""
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        with open(copy.fileno(), "rb", closefd=False) as reader:
            yield reader
