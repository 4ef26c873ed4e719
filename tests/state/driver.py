"""Runs a partition's real logic with dicts in place of the changelog, the rankings topic and SQL."""

import copy
import json
from collections import defaultdict

from betarank.columns.texts import Texts
from betarank.events.decode import decode
from betarank.order.methods import Method
from betarank.state.rows import REMOVED
from betarank.state.threads import Threads


class Driver:
    def __init__(self, events=(), top=100):
        self.changelog, self.topic, self.versions, self.too_late = {}, {}, {}, []
        self.comments, self.totals, self.mark = {}, {}, -1
        self.restart(top=top)
        self.apply(events)

    def restart(self, method=None, top=100, **options):
        self.threads = Threads(dict(self.changelog), method or Method(), top, **options)
        self.in_step = False

    def apply(self, events):
        batch, rejects = decode(Texts.of([json.dumps(event) for event in events]))
        assert not rejects
        self.too_late += [events[reject.index] for reject in self.threads.apply(batch)]

    def checkpoint(self, tidy=True):
        changes = self.threads.take_changes(tidy=tidy)
        self.changelog.update(changes.changelog)
        self.changelog = {key: value for key, value in self.changelog.items() if value is not None}
        for key, value, headers in changes.rankings:
            version = json.loads(value)["version"] if value else int(dict(headers)["betarank.version"])
            assert version > self.versions.get(key, 0)
            self.topic[key], self.versions[key] = value, version
        return changes

    def write_sql(self):
        rows = self.threads.take_rows(None if self.in_step else self.mark)
        cleared = set(rows.cleared.strings())
        for table, new in ((self.comments, rows.comments), (self.totals, rows.groups)):
            for key in [key for key in table if key[0] in cleared]:
                del table[key]
            columns = [column.strings() if isinstance(column, Texts) else column.tolist() for column in new]
            written = {row[:2]: row[2:] for row in zip(*columns, strict=True)}
            assert len(written) == len(columns[0])
            table.update(written)
        self.mark, self.in_step = self.threads.head.checkpoint, True
        return rows

    def back_up(self):
        return copy.deepcopy((self.comments, self.totals, self.mark))

    def restore(self, backup):
        self.comments, self.totals, self.mark = copy.deepcopy(backup)
        self.in_step = False

    def settle(self):
        """The groups, once the topic and SQL have all of them and agree."""
        self.checkpoint()
        while self.threads.untidy:
            self.checkpoint()
        self.write_sql()
        groups = defaultdict(list)
        for (thread, comment), (parent, up, down, tier, key, weight) in self.comments.items():
            if tier != REMOVED:
                groups[thread, parent or None].append((-tier, -key, -weight, comment, up, down))
        groups = {group: [row[3:] for row in sorted(rows)] for group, rows in groups.items()}
        sizes = {group: len(rows) for group, rows in groups.items()}
        assert {(t, p or None): total for (t, p), (total,) in self.totals.items() if total} == sizes
        published = {
            (r["thread"], r["parent"]): r for r in map(json.loads, filter(None, self.topic.values()))
        }
        assert {group: ranking["total"] for group, ranking in published.items()} == sizes
        for group, ranking in published.items():
            assert [tuple(row.values()) for row in ranking["comments"]] == groups[group][
                : self.threads.head.top
            ]
            assert ranking["method"] == self.threads.method.name
        return groups
