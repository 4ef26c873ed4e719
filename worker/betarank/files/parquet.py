"""A Parquet file's rows. Only the columns that are used are read."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from betarank.errors import BadInput
from betarank.files.cells import Rows
from betarank.files.hints import places_in_header
from betarank.files.layout import Layout
from betarank.files.lines import Chunk
from betarank.files.packing import seekable
from betarank.files.table import Table
from betarank.files.values import cells_of_column

# Rows read at once: about as many as a block of a CSV file has.
_BATCH_ROWS = 25_000
# Bytes read of a column at once. Without this, pyarrow reads a whole row group.
_BUFFER_BYTES = 2**20


def read_parquet(file: io.BufferedReader, layout: Layout) -> Iterator[Chunk]:
    with seekable(file) as whole:  # A Parquet file has its index at the end.
        try:
            opened = parquet.ParquetFile(
                whole, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            names = opened.schema_arrow.names
            columns = {field: names[place] for field, place in places_in_header(names, layout).items()}
            yield from Table(layout, names, "row").read(_rows(opened, columns))
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise BadInput(f"the Parquet file is damaged or cut short ({str(error).strip()})") from None


def _rows(file: parquet.ParquetFile, columns: dict[str, str]) -> Iterator[Rows]:
    first = 1
    for batch in file.iter_batches(_BATCH_ROWS, columns=sorted({*columns.values()}), use_threads=False):
        batch.validate(full=True)  # Reading doesn't check that strings are UTF-8.
        line = np.arange(first, first + len(batch))
        yield Rows(
            {field: cells_of_column(field, batch[name], line) for field, name in columns.items()}, line
        )
        first += len(batch)
