"""Moderation that can be taken back: bans, hidden threads and `force`; and the age that breaks ties."""

import itertools

import numpy as np
import pytest

from betarank.state import rankings, sweep
from betarank.state.entries import CHANGES_MAX
from tests.reference_threads import Model
from tests.state.driver import Driver, as_batch, assert_no_stray_records, stored_entries
from tests.state.test_cases import TOP, counts, declare, end, votes


def voter(status, name="a", **fields):
    return {"type": "voter", "voter": name, "status": status, **fields}


def upvote(comment, name="a", thread="t"):
    return {"thread": thread, "comment": comment, "vote": 1, "voter": name}


def tallies(driver, thread="t"):
    return {comment: tuple(tally) for comment, *tally in driver.settle()[thread, None]}


def test_a_voter_who_is_banned_and_let_back_has_all_their_votes_again():
    driver = Driver([upvote("A"), voter("banned")])
    assert tallies(driver) == {"A": (0, 0)}
    driver.restart()
    driver.apply([voter("active"), upvote("B")])
    assert tallies(driver) == {"A": (1, 0), "B": (1, 0)}


def test_a_vote_that_is_cast_or_changed_during_a_ban_never_shows_until_it_ends():
    driver = Driver([upvote("A"), voter("banned")])
    driver.settle()
    driver.apply([upvote("A") | {"vote": -1}, upvote("B")])
    driver.checkpoint(tidy=False)
    assert not driver.state.untidy and tallies(driver) == {"A": (0, 0), "B": (0, 0)}
    driver.apply([voter("active")])
    assert tallies(driver) == {"A": (0, 1), "B": (1, 0)}


@pytest.mark.parametrize(
    "events",
    list(itertools.permutations([upvote("c"), voter("banned", version=3), voter("active", version=2)])),
)
def test_a_voters_highest_version_decides_in_any_order(events):
    assert tallies(Driver(events)) == {"c": (0, 0)}


@pytest.mark.parametrize(
    ("events", "up"),
    [
        ([end("closed"), voter("banned")], 1),
        ([voter("banned"), end("closed"), voter("active")], 0),
        ([voter("banned"), voter("active"), end("closed"), voter("banned")], 1),
        ([voter("banned"), {"type": "erase", "voter": "a", "mode": "anonymise"}, voter("active")], 0),
        ([{"type": "erase", "voter": "a", "mode": "anonymise"}, voter("banned")], 1),
        ([voter("banned"), {"type": "erase", "voter": "a", "mode": "retract"}], 0),
    ],
)
def test_a_closing_or_an_erasure_keeps_what_counted_then(events, up):
    driver = Driver([upvote("c"), upvote("c", "b"), *events])
    assert tallies(driver) == {"c": (1 + up, 0)}
    assert_no_stray_records(driver)


def test_a_voter_who_is_banned_again_and_again_takes_few_rows():
    driver = Driver([upvote("c")])
    for turn in range(50):
        driver.apply([voter(("banned", "active")[turn % 2])])
        assert tallies(driver) == {"c": (turn % 2, 0)}
    assert driver.state.head.roster == 2
    driver.apply([voter(("active", "banned")[turn % 2]) for turn in range(3 * CHANGES_MAX)])
    assert tallies(driver) == {"c": (0, 0)} and driver.state.head.roster == CHANGES_MAX


def test_saying_that_a_voter_is_active_starts_no_walk():
    driver = Driver([upvote("c")])
    driver.settle()
    driver.apply([voter("active", version=1), voter("active", version=2)])
    assert not driver.state.untidy


def test_a_ban_reaches_the_busy_threads_before_a_long_walk_does(monkeypatch):
    driver = Driver([upvote("c", thread=f"t{n:03}") for n in range(500)])
    driver.settle()
    driver.restart()
    monkeypatch.setattr(sweep, "STEP_THREADS", 10)
    driver.apply([upvote("c", "b", "t499"), voter("banned")])
    for _ in range(2):
        driver.checkpoint()
    assert b'"up":1' in driver.topic[b"t499"] and b'"up":1' in driver.topic[b"t498"]
    assert tallies(driver, "t498") == {"c": (0, 0)}


def test_bans_and_votes_that_meet_a_half_swept_thread_end_right(monkeypatch):
    monkeypatch.setattr(sweep, "STEP_ENTRIES", 50)
    rng, driver, model = np.random.default_rng(1), Driver(), Model()
    for turn in range(300):
        cast = rng.integers([60, 30, -1], [120, 40, 2], (40, 3)).tolist()
        events = [upvote(f"c{comment}", f"u{name}") | {"vote": side} for name, comment, side in cast]
        events += [voter(("banned", "active")[turn % 2], f"u{name}") for name, _, _ in cast[:2]]
        driver.apply(events)
        driver.checkpoint()
        if turn % 7 == 0:
            driver.restart()
        for event in events:
            model.apply(event)
    assert driver.settle() == model.groups()
    assert len(stored_entries(driver)) < 5 * driver.state.head.voter_records


@pytest.mark.parametrize(
    ("arrivals", "tally"),
    [((0, 1), (0, 1)), ((1, 0), (0, 1)), ((0, 1, 2), (0, 0)), ((1, 0, 2), (0, 0)), ((2, 1), (0, 0))],
)
def test_force_replaces_a_version_that_was_too_high_even_if_it_comes_by_another_partition(arrivals, tally):
    sent = votes("a:+1@999 a:-1@12 a:0@13")
    sent[1]["force"], driver = True, Driver()
    for at in arrivals:
        driver.state.apply(as_batch([sent[at]]), np.array([at + 1]))
        driver.checkpoint()
    assert tallies(driver) == {"c": tally}


def test_force_also_repairs_a_comment_a_thread_and_a_voter():
    bad = [declare("c", status="hidden", created=1), end("hidden"), voter("banned")]
    good = [declare("c", status="visible", created=9), end("visible"), voter("active")]
    driver = Driver([upvote("c"), upvote("d", "b"), declare("d", created=5)])
    driver.apply([event | {"version": 999} for event in bad] + [event | {"version": 1} for event in good])
    assert driver.settle() == {}
    driver.apply([event | {"version": 1, "force": True} for event in good])
    assert driver.settle() == {TOP: [("d", 1, 0), ("c", 1, 0)]}
    driver.apply([voter("banned", version=2)])
    assert tallies(driver) == {"d": (1, 0), "c": (0, 0)}


def test_a_hidden_thread_goes_on_counting_in_silence_and_comes_back_whole():
    driver = Driver([upvote("c"), declare("r", parent="c"), declare("h", status="hidden")])
    driver.settle()
    driver.apply([end("hidden") | {"version": 7}])
    assert driver.settle() == {} and driver.comments == driver.totals == {}
    driver.apply([upvote("c", "b"), upvote("h"), end("visible") | {"version": 6}, end("closed")])
    assert not driver.checkpoint().rankings and driver.settle() == {}
    driver.restart()
    driver.apply([end("visible") | {"version": 8}])
    assert driver.settle() == {TOP: [("c", 2, 0)], ("t", "c"): [("r", 0, 0)]}
    assert driver.comments["t", "h"][1:3] == (1, 0) and driver.totals["t", ""] == (1, 1)


@pytest.mark.parametrize("last", ["hidden", "visible", "deleted"])
def test_a_large_thread_is_published_in_pieces_that_begin_again_when_its_status_changes(last, monkeypatch):
    monkeypatch.setattr(rankings, "REPUBLISHED_COMMENTS_MAX", 5)
    events = [declare(f"c{n + 1}", parent=f"c{n}") for n in range(40)]
    driver = Driver(events)
    driver.settle()
    for status in ("hidden", "visible", "hidden", last):
        events += (more := [end(status), declare(f"c{len(events) - 20}", status="hidden")])
        driver.apply(more)
        assert all(len(driver.checkpoint().rankings) <= 6 for _ in range(3))
    assert driver.settle() == Model(events).groups()
    assert_no_stray_records(driver)


def test_of_equal_tallies_the_older_stands_first_and_the_undated_last():
    driver = Driver([declare(name) for name in ("998", "999", "1000", "1")] + [counts("best", 1, 0)])
    assert list(tallies(driver)) == ["best", "1", "1000", "998", "999"]
    driver.apply([declare(name, created=int(name)) for name in ("1000", "999", "998")])
    driver.apply([declare("998", created=5000), declare("best", created=5000)])
    driver.checkpoint()
    driver.restart()
    assert list(tallies(driver)) == ["best", "998", "999", "1000", "1"]
