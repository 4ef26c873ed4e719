"""Rows on standard output: as a table, CSV or JSON."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import click

from betarank.cli.terminal import printable
from betarank.errors import Failure

Block = Mapping[str, Sequence[Any]]
"""Some rows, by column. A column holds numbers, or texts with no newline and None for an absent one."""

format_option = click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True
)
limit_option = click.option(
    "--limit", type=click.IntRange(1, 10**12), metavar="N", help="Only the best N of each group."
)

# What a spreadsheet would run, and what it might split at, given its owner's list separator.
_FORMULA = re.compile(r"^(?=[^\S\n]*[-+=@\uff0b\uff0d\uff1d\uff20])", re.MULTILINE)
_NEEDS_QUOTES = re.compile('[",;]')
_FORMULA_INSIDE = re.compile(r"(?<=;)(?=[ \"]*[-+=@])")


def write(blocks: Iterable[Block], form: str) -> None:
    """There must be at least one block, since it names the columns. It may have no rows."""
    write_texts({"table": _table, "csv": _csv, "json": _json}[form](blocks))


def write_summarised(summary: str, blocks: Iterable[Block], form: str) -> None:
    """The summary stands above a table. Programs read CSV and JSON, so there it goes to standard error."""
    if form != "table":
        click.echo(summary, err=True, nl=False)
        write(blocks, form)
        return
    write_texts([summary, "\n"])
    lines = summary.count("\n") + 1
    for text in _table(blocks):
        write_texts([text])
        lines += text.count("\n")
    if sys.stdout.isatty() and lines >= shutil.get_terminal_size().lines:  # It has scrolled out of sight.
        write_texts(["\n", summary])


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "thread"), counted(1200, "thread")
    ('1 thread', '1,200 threads')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def write_json(value: object) -> None:
    import msgspec

    indented = msgspec.json.format(msgspec.json.encode(value)).decode()
    write_texts([printable(indented), "\n"])  # Its escapes are JSON's own.


def write_texts(texts: Iterable[str]) -> None:
    if not sys.stdout:
        raise Failure("standard output is closed")
    for text in texts:
        sys.stdout.buffer.write(text.encode())  # UTF-8, whatever the locale.


def _table(blocks: Iterable[Block]) -> Iterator[str]:
    from rich.cells import cell_len

    for block in blocks:
        columns = []
        for name, values in block.items():
            if values and not any(value is not None for value in values):
                continue
            text = _is_text(values)
            cells = [name, *(_texts(values).split("\n") if text else map(str, values))]
            sizes = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
            width = max(sizes)
            pads = (" " * (width - size) for size in sizes)
            columns.append(
                [cell + pad if text else pad + cell for cell, pad in zip(cells, pads, strict=True)]
            )
        yield "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def _csv(blocks: Iterable[Block]) -> Iterator[str]:
    for number, block in enumerate(blocks):
        if not number:
            yield ",".join(block) + "\n"
        columns = [_csv_cells(values) if _is_text(values) else map(str, values) for values in block.values()]
        if rows := "\n".join(map(",".join, zip(*columns, strict=True))):
            yield rows + "\n"


def _csv_cells(values: Sequence[Any]) -> list[str]:
    text = _FORMULA.sub("'", _texts(values))
    if not _NEEDS_QUOTES.search(text):
        return text.split("\n")
    cells = _FORMULA_INSIDE.sub("'", text).replace('"', '""').split("\n")
    return [f'"{cell}"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells]


def _json(blocks: Iterable[Block]) -> Iterator[str]:
    import msgspec

    yield "["
    comma = ""
    for block in blocks:
        rows = (dict(zip(block, row, strict=True)) for row in zip(*block.values(), strict=True))
        if lines := msgspec.json.Encoder().encode_lines(rows).decode():
            yield f"{comma}\n" + printable(lines[:-1]).replace("\n", ",\n")  # Its escapes are JSON's own.
            comma = ","
    yield "\n]\n"


def _is_text(values: Sequence[Any]) -> bool:
    return bool(values) and not isinstance(values[0], int | float)


def _texts(values: Sequence[Any]) -> str:
    return printable("\n".join([value or "" for value in values]))
