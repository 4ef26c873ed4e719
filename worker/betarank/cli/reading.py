"""The argument, options and progress bar of the commands that read a file or a query."""

import functools
import io
import os
import re
import sys
import zlib
import zoneinfo
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from betarank.cli.progress import progress_bar
from betarank.cli.terminal import warn
from betarank.errors import BadInput
from betarank.files.layout import Layout, parse_columns, parse_votes
from betarank.files.packing import ENDINGS, seekable

if TYPE_CHECKING:
    from betarank.files.lines import Chunk
    from betarank.store.user_query import Query

# Bytes of a file held at once for its checksum.
_BLOCK_BYTES = 2**20

_URL = re.compile(r"(postgres[\w+]*|sqlite)://")
_ABOUT_FILE = (
    "FILE is CSV, JSON Lines, a JSON array or Parquet, perhaps compressed with gzip, zstd, bzip2 or xz, or - "
    "for standard input. With --query it is a database's URL, such as postgresql://user@host/name."
)


class Checked(NamedTuple):
    """An input that has no fault."""

    chunks: Callable[[str], Generator["Chunk"]]
    """As `Source.chunks`. Every call gives the same events."""
    events: int
    checksum: int | None
    """Of a file's bytes. A query has none."""


@dataclass(frozen=True)
class Source(ABC):
    name: str
    layout: Layout

    @abstractmethod
    def chunks(self, doing: str) -> Generator["Chunk"]:
        """The events, with a progress bar if that takes long and a person is watching."""

    @abstractmethod
    def checked(self) -> AbstractContextManager[Checked]:
        """Read it all, raising at any fault."""


@dataclass(frozen=True)
class _File(Source):
    file: io.BufferedReader

    def chunks(self, doing: str) -> Generator["Chunk"]:
        from betarank.files.read import read

        return _shown(read(self.file, self.name, self.layout), doing, self.file)

    @contextmanager
    def checked(self) -> Iterator[Checked]:
        with seekable(self.file) as file:
            start, checksum = file.tell(), 0
            while block := file.read(_BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)

            def chunks(layout: Layout, doing: str) -> Generator["Chunk"]:
                file.seek(start)
                return _File(self.name, layout, file).chunks(doing)

            count = sum(len(chunk.line) for chunk in chunks(self.layout, "Checking"))
            yield Checked(
                functools.partial(chunks, replace(self.layout, warn=lambda _: None)), count, checksum
            )


@dataclass(frozen=True)
class _Query(Source):
    query: "Query"

    def chunks(self, doing: str) -> Generator["Chunk"]:
        return _shown(self._read(), doing)

    @contextmanager
    def checked(self) -> Iterator[Checked]:
        """The query runs once, as a second run could give rows that were never checked."""
        from betarank.files.spool import Spool

        with closing(Spool()) as spool:
            count = 0
            for chunk in self.chunks("Checking"):
                spool.add(chunk)
                count += len(chunk.line)
            yield Checked(functools.partial(_shown, spool), count, None)

    def _read(self) -> Iterator["Chunk"]:
        from betarank.files.query_rows import read_query

        with self.query.run() as result:
            yield from read_query(result.names, result.batches, self.name, self.layout)


def _shown(
    chunks: Iterable["Chunk"], doing: str, file: io.BufferedReader | None = None
) -> Generator["Chunk"]:
    def with_progress() -> Generator["Chunk"]:
        size, events = os.fstat(file.fileno()).st_size if file and file.seekable() else None, 0
        with progress_bar(doing, size) as show:
            for chunk in chunks:
                yield chunk
                events += len(chunk.line)
                show(file.tell() if file and size else 0, f"{events:,} events")

    if not sys.stderr.isatty():
        return (chunk for chunk in chunks)
    # Closed with the command, so that the bar is gone before an error shows.
    return click.get_current_context().with_resource(closing(with_progress()))


def with_source(*, alone: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command FILE and the options on how to read it, and pass it `source`.

    `alone` says that the events will meet no others, so that any time zone, or any name for the thread of
    standard input or a query, gives the same result.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("file", type=click.Path(allow_dash=True, readable=False))
        @click.option("--query", metavar="SQL", help="Read the rows of this query on PostgreSQL or SQLite.")
        @click.option("--columns", default="", metavar="FIELD=NAME,...", help="The file's names for fields.")
        @click.option(
            "--votes",
            default="",
            metavar="VALUE=VOTE,...",
            help="What its votes mean, as in '2=1,3=-1,*=skip'.",
        )
        @click.option("--thread", metavar="ID", help="For a file with no thread column.  [default: its name]")
        @click.option(
            "--top-level", metavar="PARENT", help="The parent that means none: `thread`, or an id such as 0."
        )
        @click.option("--zone", metavar="NAME", help="The time zone of times that have none.")
        @functools.wraps(command)
        def reading(
            file: str,
            query: str | None,
            columns: str,
            votes: str,
            thread: str | None,
            top_level: str | None,
            zone: str | None,
            **arguments: Any,
        ) -> None:
            name = "the query" if query is not None else "standard input" if file == "-" else file
            layout = Layout(
                parse_columns(columns),
                thread,
                default_thread=None if not alone else "stdin" if query is None else "query",
                zone=_zone(zone) if zone else UTC if alone else None,
                votes=parse_votes(votes),
                top_level=top_level,
                warn=lambda text: warn(f"{name}: {text}"),
            )
            with _opened(file, query, name, layout) as source:
                command(source=source, **arguments)

        reading.__doc__ = f"{(command.__doc__ or '').rstrip()}\n\n    {_ABOUT_FILE}"
        return reading

    return decorate


@contextmanager
def _opened(file: str, query: str | None, name: str, layout: Layout) -> Iterator[Source]:
    if query is not None:
        from betarank.store.user_query import Query

        yield _Query(name, layout, Query(file, query))
        return
    if _URL.match(file):
        raise BadInput(f"{file} is a database: say which rows to read, with --query SQL")
    with open_file(file) as opened:
        is_named = file != "-" and opened.seekable()
        yield _File(name, replace(layout, default_thread=_stem(file)) if is_named else layout, opened)


def open_file(file: str) -> io.BufferedReader:
    try:
        return open(0, "rb", closefd=False) if file == "-" else open(file, "rb")
    except OSError as error:
        raise BadInput(f"can't read {file}: {error.strerror}") from None


def _stem(file: str) -> str:
    path = Path(file)
    return Path(path.stem).stem if path.suffix.lower() in ENDINGS else path.stem


def _zone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(f"--zone must be a name such as UTC or Europe/Berlin, not {name!r}") from None
