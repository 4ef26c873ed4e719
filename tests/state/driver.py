"""Runs a partition's real logic with dicts in place of the changelog, the rankings topic and SQL."""

import copy
import json
import math
from collections import defaultdict

import numpy as np

from betarank.columns.texts import Texts
from betarank.events.decode import decode
from betarank.order.methods import Method
from betarank.state.audit import audit
from betarank.state.cache import Limit
from betarank.state.changelog import MemoryStore
from betarank.state.entries import NO_VOTE, Entries
from betarank.state.manifests import OF_VOTERS, Manifests
from betarank.state.partition import PartitionState
from betarank.state.record_keys import CHORE, MANIFEST
from betarank.state.runs import filter_records
from betarank.state.sql_rows import PINNED, REMOVED
from betarank.state.voter_runs import read_entries

# Kafka's limit is a little higher.
RECORD_BYTES_MAX = 900_000


def as_batch(events):
    batch, rejects = decode(Texts.of([json.dumps(event) for event in events]))
    assert not rejects
    return batch


def manifests(driver):
    changelog = driver.state.changelog
    return Manifests.read(changelog, changelog.list_keys(MANIFEST, b"", 10**9))


def stored_entries(driver):
    all_threads = manifests(driver)
    in_runs = read_entries(driver.state.changelog, all_threads.ids, all_threads.runs_of(OF_VOTERS))
    return np.concatenate([in_runs.rows, Entries.of(all_threads.entries).rows])


def voter_records(driver):
    """Counted in the changelog: the entries that are a voter's first on a comment."""
    return np.count_nonzero(stored_entries(driver)["change"] & 3 == NO_VOTE + 1)


def assert_no_stray_records(driver):
    """Every part belongs to a run, and no chore is left."""
    runs, vouched = manifests(driver).runs, driver.state.head.contents.records
    assert len(driver.changelog) == 1 + vouched + runs["parts"].sum() + filter_records(runs).sum()
    assert not [key for key in driver.changelog if key.startswith(CHORE)]


class Driver:
    def __init__(self, events=(), top=100, memory=math.inf, changelog=()):
        self.store, self.topic, self.versions, self.too_late = MemoryStore(changelog), {}, {}, []
        self.comments, self.totals, self.mark = {}, {}, 0
        self.memory = memory
        self.restart(top=top)
        self.apply(events)

    @property
    def changelog(self):
        return self.store.records

    def restart(self, method=None, top=100, **options):
        audit(self.store, runs=True)
        self.state = PartitionState(self.store, method or Method(), top, Limit(self.memory), **options)
        self.in_step = False

    def apply(self, events):
        batch = as_batch(events)
        self.too_late += [events[reject.index] for reject in self.state.apply(batch)]

    def checkpoint(self, share=1, tidy=True):
        changes = self.state.take_changes(share, tidy=tidy)
        assert all(len(value or b"") < RECORD_BYTES_MAX for _, value in changes.changelog)
        self.store.write(changes.changelog)
        for key, value, headers in changes.rankings:
            version = json.loads(value)["version"] if value else int(dict(headers)["betarank.version"])
            assert version > self.versions.get(key, 0)
            self.topic[key], self.versions[key] = value, version
        return changes

    def write_sql(self, rows_max=10**9):
        """One transaction."""
        if not self.in_step:
            self.state.unsent.resume(self.mark)
        rows = self.state.unsent.take(rows_max)
        cleared = set(rows.cleared.strings())
        if rows.replaced:
            start, end = rows.replaced
            threads = {thread for thread, _ in [*self.comments, *self.totals]}
            cleared |= {each for each in threads if start <= each.encode() < (end or b"\xff")}
        for table, new in ((self.comments, rows.comments), (self.totals, rows.groups)):
            for key in [key for key in table if key[0] in cleared]:
                del table[key]
            columns = [column.strings() if isinstance(column, Texts) else column.tolist() for column in new]
            written = {row[:2]: row[2:] for row in zip(*columns, strict=True)}
            assert len(written) == len(columns[0])
            table.update(written)
        self.mark, self.in_step = self.state.unsent.complete, True
        return rows

    def back_up(self):
        return copy.deepcopy((self.comments, self.totals, self.mark))

    def restore(self, backup):
        self.comments, self.totals, self.mark = copy.deepcopy(backup)
        self.in_step = False

    def settle(self, share=1):
        """The groups, once the topic and SQL have all of them and agree."""
        self.checkpoint(share)
        while self.state.untidy:
            self.checkpoint(share)
        self.write_sql()
        while self.state.unsent:
            self.write_sql()
        groups = defaultdict(list)
        for (thread, comment), (parent, up, down, tier, key, weight, created) in self.comments.items():
            if tier != REMOVED:
                groups[thread, parent or None].append((-tier, -key, -weight, created, comment, up, down))
        groups = {group: [row[4:] for row in sorted(rows)] for group, rows in groups.items()}
        sizes = {group: len(rows) for group, rows in groups.items()}
        assert {(t, p or None): total for (t, p), (total, _) in self.totals.items() if total} == sizes
        published = {
            (r["thread"], r["parent"]): r for r in map(json.loads, filter(None, self.topic.values()))
        }
        assert {group: ranking["total"] for group, ranking in published.items()} == sizes
        for group, ranking in published.items():
            listed = [(row["comment"], row["up"], row["down"]) for row in ranking["comments"]]
            assert listed == groups[group][: self.state.head.top]
            for row in ranking["comments"]:
                assert row.get("pinned", False) == (self.comments[group[0], row["comment"]][3] == PINNED)
            assert ranking["method"] == self.state.method.name
        return groups
