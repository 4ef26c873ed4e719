"""The argument, options and progress bar of the commands that read a file."""

import functools
import io
import os
import shutil
import sys
import tempfile
import zoneinfo
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from betarank.cli.progress import progress_bar
from betarank.cli.terminal import warn
from betarank.errors import BadInput
from betarank.files.layout import Layout, parse_columns

if TYPE_CHECKING:
    from betarank.files.lines import Chunk


@dataclass(frozen=True)
class Source:
    file: io.BufferedReader
    name: str
    layout: Layout

    def chunks(self, doing: str) -> Iterator["Chunk"]:
        """The file's events, with a progress bar if that takes long and a person is watching."""
        from betarank.files.read import read

        chunks = read(self.file, self.name, self.layout)
        if not sys.stderr.isatty():
            return chunks
        # Closed with the command, so that the bar is gone before an error shows.
        return click.get_current_context().with_resource(closing(self._with_progress(chunks, doing)))

    @contextmanager
    def checked(self) -> Iterator[tuple["Source", int]]:
        """Read it all, raising at any fault. Then give it again from the start, with its number of events."""
        with ExitStack() as stack:
            file = self.file
            if not file.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                copy.seek(0)
                file = stack.enter_context(open(copy.fileno(), "rb", closefd=False))
            start = file.tell()
            count = sum(len(chunk.line) for chunk in replace(self, file=file).chunks("Checking"))
            file.seek(start)
            yield Source(file, self.name, replace(self.layout, warn=lambda _: None)), count

    def _with_progress(self, chunks: Iterator["Chunk"], doing: str) -> Generator["Chunk"]:
        size, events = os.fstat(self.file.fileno()).st_size if self.file.seekable() else None, 0
        with progress_bar(doing, size) as show:
            for chunk in chunks:
                yield chunk
                events += len(chunk.line)
                show(self.file.tell() if size else 0, f"{events:,} events")


def with_source(*, alone: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command FILE and the options on how to read it, and pass it `source`.

    `alone` says that the events will meet no others, so that any time zone, or any name for the thread of
    standard input, gives the same result.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("file", type=click.Path(allow_dash=True, readable=False))
        @click.option("--columns", default="", metavar="FIELD=NAME,...", help="The file's names for fields.")
        @click.option("--thread", metavar="ID", help="For a file with no thread column.  [default: its name]")
        @click.option("--zone", metavar="NAME", help="The time zone of times that have none.")
        @functools.wraps(command)
        def reading(file: str, columns: str, thread: str | None, zone: str | None, **arguments: Any) -> None:
            name = "standard input" if file == "-" else file
            with open_file(file) as opened:
                named = file != "-" and opened.seekable()
                layout = Layout(
                    parse_columns(columns),
                    thread,
                    default_thread=_stem(file) if named else "stdin" if alone else None,
                    zone=_zone(zone) if zone else UTC if alone else None,
                    warn=lambda text: warn(f"{name}: {text}"),
                )
                command(source=Source(opened, name, layout), **arguments)

        return reading

    return decorate


def open_file(file: str) -> io.BufferedReader:
    try:
        return open(0, "rb", closefd=False) if file == "-" else open(file, "rb")
    except OSError as error:
        raise BadInput(f"can't read {file}: {error.strerror}") from None


def _stem(file: str) -> str:
    path = Path(file)
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def _zone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(f"--zone must be a name such as UTC or Europe/Berlin, not {name!r}") from None
