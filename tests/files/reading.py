"""The reader's result as plain objects."""

import io
import json

from betarank.events.encode import encode
from betarank.files.layout import Layout, parse_columns
from betarank.files.read import read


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
