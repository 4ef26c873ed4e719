"""A file of voters' ids, one on each line, as events that ban them or let them back."""

import csv
import io
import re
from collections.abc import Callable, Iterator

from betarank.errors import BadInput
from betarank.files.lines import BadLine, Lines, lines_of, naming
from betarank.files.packing import unpacked

_HEADER = re.compile(r"(?i)((voter|user|person|member|account)[ _-]?(id|name)?|id)s?")
_ONE_CELL = re.compile(r'"([^"]|"")*"|[^",;|\t][^,;|\t]*')


def read_voters(file: io.BufferedReader, name: str, warn: Callable[[str], None]) -> dict[str, int]:
    """Each id with its first line. A spreadsheet's column may have a header, and quotes."""
    voters: dict[str, int] = {}
    with naming(name), lines_of(unpacked(file)[1]) as lines:
        for at, (number, voter) in enumerate(_cells(lines)):
            if not _HEADER.fullmatch(voter):
                voters.setdefault(voter, number)
            elif at == 0:
                warn(f"{name}: taking {voter!r} for a header, and not for a voter")
            else:
                raise BadLine(
                    number,
                    f"{voter!r} looks like a header, so the lines above it may be no ids. Delete them, "
                    "or if it is a voter, give it as an argument",
                )
    if not voters:
        raise BadInput(f"{name} holds no id")
    return voters


def _cells(lines: Lines) -> Iterator[tuple[int, str]]:
    while True:
        number, line = lines.number, lines.line()
        if not line:
            return
        if "\0" in line or re.search("[\ud800-\udfff]", line):
            raise BadLine(number, "this is not UTF-8 text: save the file as UTF-8")
        if cell := line.strip().rstrip(",;"):
            if not _ONE_CELL.fullmatch(cell):
                raise BadLine(number, "a line must hold one id. An id with any of , ; | needs quotes")
            yield number, next(csv.reader([cell]))[0] if cell.startswith('"') else cell
