"""Whatever the order of the topics, the repeats and the crashes, the events come to what the tables hold."""

import random
from collections import defaultdict

import pytest

from tests.bridge.driver import Driver
from tests.bridge.records import FORMS, SETTINGS, Connector, comment, person, post, vote
from tests.reference_order import published_order

WITH_THREAD = SETTINGS.replace('vote = "score"', 'vote = "score"\nthread = "post_id"')


def history(rng, connector, tables):
    """The records of random changes, which are also made to `tables`."""
    records, serial = [], 0
    for _ in range(250):
        number, voter, flag = rng.randrange(1, 9), rng.randrange(1, 7), rng.random() < 0.25
        parent = rng.choice([None, None, number - 2]) if number > 2 else None
        table, row = rng.choice(
            [
                *[vote(voter, number, rng.choice([1, 1, -1]))] * 6,
                comment(
                    number, 1 + number % 2, parent_id=parent, removed="2026-01-01T00:00:00Z" * flag or None
                ),
                post(1 + number % 2, deleted=flag),
                person(voter, banned=flag),
            ]
        )
        key = (voter, number) if table == "comment_votes" else row["id"]
        old = tables[table].get(key)
        if table == "comment_votes":
            row |= {"id": old["id"] if old else (serial := serial + 1), "post_id": 1 + number % 2}
        if old and table != "people" and rng.random() < 0.25:
            records += connector.delete((table, tables[table].pop(key)))
            if table == "posts":
                tables[table][key] = post(key, deleted=True)[1]
        else:
            tables[table][key] = row
            records += connector.write((table, row))
        if rng.random() < 0.03:  # Connect has crashed, and sends its last records again.
            records += connector.again(records[-rng.randrange(1, 20) :])
    return records


def ranked(tables):
    groups, banned = defaultdict(dict), {key for key, row in tables["people"].items() if row["banned"]}
    for number, row in tables["comments"].items():
        if not row["removed"] and not tables["posts"].get(row["post_id"], {}).get("deleted"):
            votes = tables["comment_votes"].items()
            scores = [each["score"] for (by, on), each in votes if on == number and by not in banned]
            group = str(row["post_id"]), row["parent_id"] and str(row["parent_id"])
            groups[group][str(number)] = scores.count(1), scores.count(-1)
    return {group: [(c, *tallies[c]) for c in published_order(tallies)] for group, tallies in groups.items()}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("schema", ["usual", "votes name their thread", "votes have ids"])
@pytest.mark.parametrize("form", FORMS)
def test_the_events_come_to_what_the_tables_hold(form, schema, seed):
    rng, tables, has_ids = random.Random(seed), defaultdict(dict), schema == "votes have ids"
    form = "flat" if has_ids and form == "flat with tombstones" else form
    connector = Connector(form, {"comment_votes": ("id",)} if has_ids else None, full=has_ids)
    driver = Driver(WITH_THREAD if schema == "votes name their thread" else SETTINGS, partitions=3)
    first = [comment(number, 1 + number % 2) for number in range(1, 9)]
    tables["comments"] = {row["id"]: row for _, row in first}
    driver.publish(connector.write(*first) + history(rng, connector, tables))

    def checkpoint_and_perhaps_crash():
        driver.checkpoint()
        return rng.random() < 0.2

    while feeds := list(filter(driver.unread, driver.feeds)):
        feed = rng.choice(feeds[-3:] if rng.random() < 0.7 else feeds)  # The votes run ahead.
        if not driver.read(feed, rng.randrange(1, 12), checkpoint_and_perhaps_crash) or rng.random() < 0.1:
            driver.restart()
        elif rng.random() < 0.5:
            driver.checkpoint()
    assert driver.relay() == ranked(tables)
    assert (driver.rejects, driver.state.head.waiting, driver.state.head.comments) == ([], 0, 8)
    driver.state.audit()
