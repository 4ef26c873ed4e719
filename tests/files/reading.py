"""The reader's result as plain objects."""

import csv
import io
import json

import pyarrow as pa
from pyarrow import parquet

from betarank.events.encode import encode
from betarank.files.layout import Layout, parse_columns
from betarank.files.read import read


def as_csv(rows):
    out = io.StringIO()
    writer = csv.DictWriter(out, names_in(rows))
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def as_json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def as_parquet(columns):
    out = io.BytesIO()
    parquet.write_table(pa.table(columns), out, row_group_size=7)
    return out.getvalue()


def names_in(rows):
    return list(dict.fromkeys(name for row in rows for name in row))


def numbered_events(content, columns="", **layout):
    data = content.encode() if isinstance(content, str) else content
    layout = Layout(parse_columns(columns), **{"default_thread": "t"} | layout)
    chunks = read(io.BufferedReader(io.BytesIO(data)), "f", layout)
    return [
        (line, json.loads(value))
        for chunk in chunks
        for line, value in zip(chunk.line.tolist(), encode(chunk.batch), strict=True)
    ]


def events(content, columns="", **layout):
    return [event for _, event in numbered_events(content, columns, **layout)]
