"""Events kept on disk, for an input that might give others if it were read again."""

import pickle
import tempfile
from collections.abc import Iterator

import pyarrow as pa

from betarank.files.lines import Chunk


class Spool:
    """An unnamed file that only this process writes. Add all chunks, then read them as often as needed."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes: list[tuple[int, int]] = []

    def add(self, chunk: Chunk) -> None:
        plain = pickle.dumps(chunk)
        self._sizes.append((self._file.write(pa.compress(plain, "zstd")), len(plain)))

    def __iter__(self) -> Iterator[Chunk]:
        self._file.seek(0)
        for packed, plain in self._sizes:
            yield pickle.loads(pa.decompress(self._file.read(packed), plain, "zstd"))

    def close(self) -> None:
        self._file.close()
