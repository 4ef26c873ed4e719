"""The same rows give the same events, or are refused, whatever kind of input holds them."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from betarank.errors import BadInput
from betarank.events.encode import encode
from betarank.events.types import EVENTS
from betarank.files import json_rows
from betarank.files.layout import Layout
from betarank.files.query_rows import read_query
from betarank.store.user_query import Query
from tests.files.reading import as_csv, as_json_lines, as_parquet, events, names_in

VALUES = {
    "thread": ["t", "7"],
    "comment": ["007", "a b", 'é,"', "x:y", *map(str, range(99))],
    "voter": ["u", "NA"],
    "vote": [1, -1, 0],
    "previous": [1, -1, 0],
    "up": [0, 5, 10**12],
    "down": [0, 2],
    "version": [0, -4, 2**63 - 1, -(2**63)],
    "force": [True, False],
    "parent": ["p", "007"],
    "status": ["hidden", "visible"],
    "pinned": [True, False],
    "created": [0, 1767225600000],
    "mode": ["retract", "anonymise"],
}
OF_A_COMMENT = ("parent", "status", "pinned", "created")
FIELDS_OF = {event.kind.name.lower(): {*event.__struct_fields__} - {"type"} for event in EVENTS}
NEEDS = {
    "vote": ["thread", "comment", "vote", "voter"],
    "counts": ["thread", "comment", "up", "down"],
    "comment": ["thread", "comment"],
    "thread": ["thread", "status"],
    "erase": ["voter", "mode"],
    "voter": ["voter", "status"],
}


def random_rows(draw):
    """Votes, counts or events of all types. Now and then a row has a field that its type lacks."""
    kinds, rows = draw.choice([["vote"], ["counts"], list(NEEDS)]), []
    share = draw.choice([0, 0.3])
    for comment in draw.sample(VALUES["comment"][: draw.choice([12, 99])], draw.randint(1, 12)):
        kind = draw.choice(kinds)
        names = [*NEEDS[kind], *(name for name in sorted(FIELDS_OF[kind]) if draw.random() < 0.3)]
        if kind in ("vote", "counts"):
            names += [name for name in OF_A_COMMENT if draw.random() < share]
        if draw.random() < 0.05:
            names.append(draw.choice([name for name in VALUES if name != "force"]))
        row = {name: comment if name == "comment" else draw.choice(VALUES[name]) for name in names}
        if kind == "voter":
            row["status"] = "banned"
        rows.append(({"type": kind} if len(kinds) > 1 and (kind != "vote" or not rows) else {}) | row)
    return rows


def expected(rows):
    """The manual's rules, row by row. None if a field would have no use."""
    found = []
    for row in rows:
        kind = row.get("type", "vote" if "vote" in row else "counts")
        beside = {name: row[name] for name in OF_A_COMMENT if name in row and kind in ("vote", "counts")}
        own = {name: value for name, value in row.items() if name not in (*beside, "type")}
        if not own.keys() <= FIELDS_OF[kind]:
            return None
        found.append(own if kind == "vote" else {"type": kind} | own)
        if beside:
            found.append({"type": "comment", "thread": row["thread"], "comment": row["comment"]} | beside)
    return found


def columns_of(rows):
    """Null would be the top level, so an absent parent is empty."""
    return {
        name: [row.get(name, "" if name == "parent" else None) for row in rows] for name in names_in(rows)
    }


def from_a_query(rows, path):
    columns = columns_of(rows)
    with closing(sqlite3.connect(path)) as site, site:
        site.executescript(
            f"PRAGMA synchronous = OFF; DROP TABLE IF EXISTS t; CREATE TABLE t({', '.join(columns)})"
        )
        site.executemany(
            f"INSERT INTO t VALUES ({','.join('?' * len(columns))})", zip(*columns.values(), strict=True)
        )
    with Query(f"sqlite:///{path}", "SELECT * FROM t").run() as result:
        chunks = read_query(result.names, result.batches, "q", Layout())
        return [json.loads(value) for chunk in chunks for value in encode(chunk.batch)]


FORMS = {
    "CSV": lambda rows, _: events(as_csv(rows)),
    "JSON Lines": lambda rows, _: events(as_json_lines(rows)),
    "JSON array": lambda rows, _: events(json.dumps(rows, indent=1)),
    "Parquet": lambda rows, _: events(as_parquet(columns_of(rows))),
    "query": from_a_query,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_field_is_used_or_refused_as_the_manual_says(form, tmp_path, monkeypatch):
    monkeypatch.setattr(json_rows, "CHUNK_OBJECTS", 3)  # So a file can leave the fast path half way.
    seen = Counter()
    for seed in range(150):
        rows = random_rows(random.Random(seed))
        try:
            found = FORMS[form](rows, tmp_path / "site.db")
        except BadInput:
            found = None
        assert found == expected(rows), seed
        seen["refused" if found is None else "split" if len(found) > len(rows) else "plain"] += 1
    assert min(seen["refused"], seen["split"], seen["plain"]) >= 10
