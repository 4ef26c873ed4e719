"""What single rows come to, good and bad."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from betarank.bridge.cells import BadRow, id_in, is_any_set, time_in
from betarank.errors import BadInput
from tests.bridge.driver import Driver
from tests.bridge.records import FORMS, SETTINGS, Connector, comment, person, vote

ONLY_VOTES = SETTINGS.partition("[bridge.comments]")[0] + 'thread = "post_id"\n'


def in_thread(thread, row):
    return row[0], row[1] | {"post_id": thread}


@pytest.mark.parametrize("form", FORMS)
def test_votes_that_name_their_thread_need_no_other_table_even_to_be_deleted(form):
    connector, (a, b) = Connector(form), (in_thread(7, vote(n, 10)) for n in (1, 2))
    driver = Driver(ONLY_VOTES)
    assert driver.relay(connector.write(a, b)) == {("7", None): [("10", 2, 0)]}
    driver.restart()
    assert driver.relay(connector.delete(b)) == {("7", None): [("10", 1, 0)]}
    assert len(driver.events) == 3 and not driver.rejects


def test_ids_of_zero_are_ids_and_may_repeat_in_other_threads():
    keys = {"comment_votes": ("post_id", "comment_id", "person_id"), "comments": ("post_id", "id")}
    connector, driver = (
        Connector(keys=keys),
        Driver(SETTINGS.replace('"score"', '"score"\nthread = "post_id"')),
    )
    votes = [in_thread(thread, vote(0, 0)) for thread in (1, 2)]
    driver.relay(connector.write(comment(0, 1), comment(0, 2), *votes))
    assert driver.relay(connector.delete(votes[0])) == {
        ("1", None): [("0", 0, 0)],
        ("2", None): [("0", 1, 0)],
    }


@pytest.mark.parametrize("form", FORMS)
def test_a_deleted_vote_that_its_key_does_not_name_asks_for_the_whole_row(form):
    connector, driver, (table, row) = Connector(form, {"comment_votes": ("id",)}), Driver(), vote(1, 10)
    driver.relay(connector.delete((table, row | {"id": 5})))
    [message] = driver.rejects
    assert "REPLICA IDENTITY FULL" in message and not driver.state.head.waiting


def test_a_vote_that_is_given_to_another_account_leaves_the_first():
    connector, driver = Connector(), Driver()
    [(table, key, value)] = connector.write(vote(2, 10))
    update = json.dumps(json.loads(value) | {"op": "u", "before": vote(1, 10)[1]}).encode()
    driver.relay(connector.write(comment(10, 1), vote(1, 10)))
    assert driver.relay([(table, key, update)]) == {("1", None): [("10", 1, 0)]}


def test_a_comment_that_moves_leaves_its_old_thread():
    connector, driver = Connector(), Driver()
    driver.relay(connector.write(comment(10, 1), vote(1, 10)))
    assert driver.relay(connector.write(comment(10, 2), vote(2, 10))) == {("2", None): [("10", 1, 0)]}
    assert driver.router.moves == 1


def test_only_bans_and_their_ends_reach_the_workers():
    connector, driver = Connector(), Driver()
    driver.relay(connector.snapshot(person(1), person(2, True), person(3, True)))
    driver.relay(connector.write(person(1), person(2, True), person(3), person(3)))
    said = [(event["voter"], event["status"]) for event in driver.events]
    assert said == [("2", "banned"), ("3", "banned"), ("3", "active")]


def test_any_number_of_votes_can_wait_for_one_comment():
    connector, driver = Connector(), Driver()
    driver.relay(connector.write(*(vote(n, 10) for n in range(20_000)), vote(1, 100)))
    assert max(map(len, driver.store.records.values())) < 100_000
    assert driver.relay(connector.write(comment(10, 1))) == {("1", None): [("10", 20_000, 0)]}
    assert driver.state.head.waiting == 1


def test_values_say_what_a_vote_means_and_a_flat_row_may_have_any_other_column():
    driver = Driver(ONLY_VOTES + 'values = { true = 1, Down = -1, "*" = 0 }')
    rows = [in_thread(1, vote(n, 10, score))[1] for n, score in enumerate([True, True, "Down", None, 7])]
    odd = {"source": "web", "payload": [1], "before": 3}
    records = [("comment_votes", None, json.dumps(row | odd).encode()) for row in rows]
    assert driver.relay(records) == {("1", None): [("10", 2, 1)]}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"{", "not a change record"),
        (b'"\xff"', "not a change record"),
        (b"[" * 100_000, "not a change record"),
        (b"[]", "not an object"),
        (b'{"op": "t", "before": null, "after": null}', "truncated"),
        (b'{"op": "c", "after": 3}', "no row in `after`"),
        (b'{"person_id": null, "comment_id": 10, "score": 1}', "`person_id` is null"),
        (b'{"person_id": "a\\n", "comment_id": 10, "score": 1}', "control character"),
        (b'{"person_id": 1.5, "comment_id": 10, "score": 1}', "no text or whole number"),
        (b'{"person_id": 1, "comment_id": 10, "score": "AQ=="}', "decimal.handling.mode=string"),
        (b'{"person_id": 1, "comment_id": 10, "score": true}', "Say what it means with `values`"),
        (b'{"person_id": 1, "comment_id": 10}', "columns are: person_id, comment_id"),
        (b"\0\0\0\0\1\2", "give `registry`"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_row_is_rejected_and_the_rest_go_on(value, cause):
    connector, driver = Connector(), Driver()
    records = [("comment_votes", None, value), *connector.write(comment(10, 1), vote(2, 10))]
    assert driver.relay(records) == {("1", None): [("10", 1, 0)]}
    [message] = driver.rejects
    assert cause in message


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("voter =", "user =", "in bridge.votes: .*unknown field `user`. The keys are .*voter"),
        ('vote = "score"', "", "in bridge.votes: .*missing required field `vote`"),
        ("bridge.threads", "bridge.posts", "unknown field `posts`. The keys are .*threads"),
        ('vote = "score"', 'vote = "score"\nvalues = { up = 2 }', "in bridge.votes.values"),
        ("site.posts", "site.people", "two tables have the topic people"),
        ("site.posts", "site.po sts", "in bridge.threads.topic"),
        (SETTINGS[SETTINGS.index("[bridge.comments]") :], "", "a vote needs a thread"),
    ],
    ids=range(7),
)
def test_a_mistake_in_the_settings_is_named(old, new, cause):
    with pytest.raises(BadInput, match=cause):
        Driver(SETTINGS.replace(old, new, 1))


@pytest.mark.parametrize(
    "value",
    [
        *(20454, 1767225600, 1767225600.0, 1767225600 * 10**3, 1767225600 * 10**6, 1767225600 * 10**9),
        *("2026-01-01T00:00:00.000000Z", "2026-01-01T01:00:00+01:00", "2026-01-01 00:00:00", "2026-01-01Z"),
        *(date(2026, 1, 1), datetime(2026, 1, 1), datetime(2026, 1, 1, tzinfo=UTC)),
    ],
    ids=repr,
)
def test_each_form_of_a_time_is_the_same_time_and_sets_a_flag(value):
    assert time_in({"at": value}, "at") == 1767225600000 and is_any_set({"at": value}, ("at",))


def test_what_is_no_time_flag_or_id():
    for value in (None, 0, -5, "infinity", "-infinity", "+294247-01-10T04:00:25.2Z"):
        assert time_in({"at": value}, "at") is None
    assert not any(is_any_set({"a": value}, ("a",)) for value in (None, False, 0, "", "f", "N", "false"))
    assert {id_in({"a": value}, "a") for value in (7, 7.0, Decimal("7.00"), "7")} == {"7"}
    assert id_in({"a": UUID(int=1)}, "a") == "00000000-0000-0000-0000-000000000001"
    for refused in (lambda: time_in({"a": "soon"}, "a"), lambda: is_any_set({"a": "published"}, ("a",))):
        with pytest.raises(BadRow):
            refused()
