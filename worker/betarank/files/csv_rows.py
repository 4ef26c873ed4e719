"""A CSV file's rows, a block at a time, as columns of bytes.

pyarrow splits a block in which every line is one full row. It counts no lines and lets an open quote swallow
the rows below, so any other block goes through Python's `csv`.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from betarank.files.cells import Rows, column_of
from betarank.files.header import SECOND_HEADER, Header, next_row
from betarank.files.layout import fold
from betarank.files.lines import BadLine, Lines, as_bytes


def read_rows(lines: Lines, header: Header) -> Iterator[Rows]:
    while True:
        first, block = lines.number, lines.block()
        if not block:
            return
        end = lines.number
        if cells := _split_plain(block, end - first, header):
            yield Rows(cells, np.arange(first, end))
        else:
            lines.put_back(block)
            yield _split_any(lines, end, header)


def _split_plain(block: str, count: int, header: Header) -> dict[str, pa.Array] | None:
    if '"' in block and ' "' in block and (f"{header.delimiter} " in block or "\n " in block):
        return None  # pyarrow would not see a quote that spaces precede.
    names = [str(place) for place in range(len(header.names))]
    used = sorted({str(place) for place in header.place.values()})
    # An empty row comes first, as pyarrow drops a leading byte-order mark, and last, for an open quote to
    # swallow.
    empty = header.delimiter * (len(names) - 1) + "\n"
    data = as_bytes(empty + block + empty)
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(include_columns=used, column_types=dict.fromkeys(used, pa.binary())),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != count + 2:
        return None
    return {name: table[str(place)].combine_chunks()[1:-1] for name, place in header.place.items()}


def _split_any(lines: Lines, end: int, header: Header) -> Rows:
    width = len(header.names)
    named = max(place for place, name in enumerate(header.names) if name.strip()) + 1
    rows, numbers = [], []
    while (number := lines.number) < end:
        row = next_row(lines, header.delimiter)
        if not "".join(row).strip():
            continue
        if len(row) < named or "".join(row[width:]).strip():
            if len({*map(fold, row)} & {fold(header.names[at]) for at in header.place.values()}) > 1:
                raise BadLine(number, SECOND_HEADER)
            hint = f" A cell that holds {header.delimiter!r} needs quotes." if len(row) > width else ""
            raise BadLine(number, f"the header has {width} columns, but this row has {len(row)}.{hint}")
        rows.append(row)
        numbers.append(number)
    cells = {
        name: column_of([as_bytes(row[place]) for row in rows], pa.binary())
        for name, place in header.place.items()
    }
    return Rows(cells, np.array(numbers, np.int64))
