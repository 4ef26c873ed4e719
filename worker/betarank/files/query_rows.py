"""A query's rows as events."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from betarank.files.cells import Rows
from betarank.files.hints import places_in_header
from betarank.files.layout import Layout
from betarank.files.lines import Chunk, naming
from betarank.files.table import Table
from betarank.files.values import cells_of_values

Batches = Iterable[Sequence[Sequence[object]]]


def read_query(names: Sequence[str], batches: Batches, name: str, layout: Layout) -> Iterator[Chunk]:
    """The events, checked and in order. The first fault is a `BadInput` with its row and cause."""
    with naming(name, "row"):
        yield from Table(layout, names, "row").read(_rows(batches, places_in_header(names, layout)))


def _rows(batches: Batches, places: dict[str, int]) -> Iterator[Rows]:
    first = 1
    for rows in batches:
        line = np.arange(first, first + len(rows))
        cells = {
            field: cells_of_values(field, [row[at] for row in rows], line) for field, at in places.items()
        }
        yield Rows(cells, line)
        first += len(rows)
