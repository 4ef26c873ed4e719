"""Change records in Debezium's forms, for a made-up site."""

import itertools
import json
import re
import time

SETTINGS = """
[bridge.votes]
topic = "{prefix}.site.comment_votes"
comment = "comment_id"
voter = "person_id"
vote = "score"

[bridge.comments]
topic = "{prefix}.site.comments"
comment = "id"
thread = "post_id"
parent = "parent_id"
created = "created_at"
hidden = ["deleted", "removed"]
pinned = "distinguished"

[bridge.threads]
topic = "{prefix}.site.posts"
thread = "id"
hidden = "deleted"

[bridge.voters]
topic = "{prefix}.site.people"
voter = "id"
banned = "banned"
"""
KEYS = {
    "comment_votes": ("person_id", "comment_id"),
    "comments": ("id",),
    "posts": ("id",),
    "people": ("id",),
}
FORMS = ("plain", "envelope", "flat", "flat with tombstones")


def vote(person, comment, score=1):
    return "comment_votes", {"person_id": person, "comment_id": comment, "score": score}


def comment(number, post, **columns):
    usual = {"parent_id": None, "created_at": None, "deleted": False, "removed": None, "distinguished": False}
    return "comments", {"id": number, "post_id": post, "body": "text"} | usual | columns


def post(number, deleted=False):
    return "posts", {"id": number, "deleted": deleted}


def person(number, banned=False):
    return "people", {"id": number, "banned": banned}


class Connector:
    """Gives (table, key, value) for each change, by default for the default replica identity."""

    def __init__(self, form="plain", keys=None, full=False):
        self._form, self._keys, self._full = form, KEYS | (keys or {}), full
        self._clock, self._positions = itertools.count(time.time_ns() // 1000, 10), itertools.count(10**6)

    def write(self, *rows):
        return [self._record("c", *row) for row in rows]

    def delete(self, *rows):
        records = []
        for table, row in rows:
            made_up = {column: value and type(value)() for column, value in row.items()}
            known = row if self._full else made_up | self._key(table, row)
            if self._form != "flat with tombstones":
                records.append(self._record("d", table, known))
            if self._form != "flat":
                records.append((table, self._encode(self._key(table, row)), None))
        return records

    def snapshot(self, *rows, finished=True, at_a_signal=False):
        """Its position is above that of all changes before it, and of those after it too."""
        position, records = 10**9 + next(self._positions), []
        source = {"lsn": position, "sequence": json.dumps(["1" if at_a_signal else None, str(position)])}
        for at, (table, row) in enumerate(rows):
            mark = "first" if not at else "true" if rows[at - 1][0] == table else "first_in_data_collection"
            if at and at + 1 < len(rows) and rows[at + 1][0] != table:
                mark = "last_in_data_collection"
            elif at and at + 1 == len(rows) and finished:
                mark = "last"
            records.append(self._record("r", table, row, source | {"snapshot": mark}))
        return records

    def again(self, records):
        """As after a crash: the same changes, handled now. They never begin with a tombstone."""
        records = (
            itertools.dropwhile(lambda record: not record[2], records) if self._form != FORMS[3] else records
        )
        now = b'"ts_us": %d'
        return [
            (table, key, value and re.sub(rb'"ts_us": \d+', now % next(self._clock), value))
            for table, key, value in records
        ]

    def _record(self, op, table, row, source=None):
        value, now = row | {"__deleted": str(op == "d").lower()}, next(self._clock)
        if not self._form.startswith("flat"):
            value = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
            source = source or {"snapshot": "false", "lsn": next(self._positions)}
            value |= {"source": source | {"table": table}, "op": op, "ts_ms": now // 1000, "ts_us": now}
        return table, self._encode(self._key(table, row)), self._encode(value)

    def _key(self, table, row):
        return {column: row[column] for column in self._keys[table]}

    def _encode(self, value):
        wrapped = {"schema": {"type": "struct", "fields": []}, "payload": value}
        return json.dumps(wrapped if self._form == "envelope" else value).encode()
