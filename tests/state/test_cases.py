"""Faults that other vote systems have had, and the edges of each kind of event."""

import itertools
import json

import pytest

from betarank.errors import Failure
from betarank.order.methods import Method
from betarank.state import rankings
from tests.state.driver import Driver, assert_no_stray_records, stored_entries

TOP = ("t", None)


def votes(text):
    """`a:+1@2` is voter a, vote 1, version 2."""
    parts = (word.replace("@", ":").split(":") for word in text.split())
    return [
        {"thread": "t", "comment": "c", "voter": u, "vote": int(v), "version": int(n)} for u, v, n in parts
    ]


def counts(comment, up, down, thread="t"):
    return {"type": "counts", "thread": thread, "comment": comment, "up": up, "down": down}


def declare(comment, **fields):
    return {"type": "comment", "thread": "t", "comment": comment, **fields}


def end(status):
    return {"type": "thread", "thread": "t", "status": status}


@pytest.mark.parametrize(
    ("log", "tally"),
    [
        ("a:+1@1 " * 8 + "a:-1@2", (0, 1)),
        ("a:+1@1 b:+1@1 a:0@2 a:0@2", (1, 0)),
        *((" ".join(order), (0, 1)) for order in itertools.permutations(["a:+1@1", "a:0@2", "a:-1@3"])),
        ("a:0@2 a:+1@1", (0, 0)),
        ("a:+1@1 a:-1@1", (0, 1)),
    ],
)
def test_a_voters_highest_version_counts(log, tally):
    assert Driver(votes(log)).settle() == {TOP: [("c", *tally)]}


def test_a_negative_total_shows_as_zero_until_the_missing_vote_arrives():
    vote = {"thread": "t", "comment": "c", "vote": 1}
    driver = Driver([vote | {"vote": -1, "previous": 1}])
    assert driver.settle() == {TOP: [("c", 0, 1)]}
    driver.apply([vote, vote])
    assert driver.settle() == {TOP: [("c", 1, 1)]}


def test_a_deleted_comment_leaves_the_ranking_for_good_and_its_replies_stay():
    events = [counts("A", 1, 11), counts("B", 1, 0), counts("c", 50, 0), declare("r", parent="c")]
    events += [declare("c", status="deleted", version=1), declare("c", status="visible", version=9)]
    assert Driver([*events, *votes("a:+1@1")]).settle() == {
        TOP: [("B", 1, 0), ("A", 1, 11)],
        ("t", "c"): [("r", 0, 0)],
    }


@pytest.mark.parametrize(("mode", "up"), [("retract", 1), ("anonymise", 2)])
def test_an_erased_voters_replayed_vote_is_dropped_after_a_restart(mode, up):
    driver = Driver([*votes("a:+1@1 b:+1@1"), {"type": "erase", "voter": "a", "mode": mode}])
    driver.checkpoint(tidy=False)
    driver.restart()
    driver.apply(votes("a:+1@1"))
    assert driver.settle() == {TOP: [("c", up, 0)]}
    assert len(stored_entries(driver)) == 1


def test_erasure_retracts_only_from_threads_that_were_still_open():
    erase = {"type": "erase", "voter": "a", "mode": "retract"}
    assert Driver([*votes("a:+1@1"), erase, end("closed")]).settle() == {TOP: [("c", 0, 0)]}
    assert Driver([*votes("a:+1@1"), end("closed"), erase]).settle() == {TOP: [("c", 1, 0)]}


def test_no_voter_id_is_stored():
    driver = Driver([*votes("someone:+1@1"), {"type": "erase", "voter": "another", "mode": "retract"}])
    driver.settle()
    stored = b"".join([*driver.changelog, *driver.changelog.values()])
    assert b"someone" not in stored
    assert b"another" not in stored


def test_a_loop_of_parents_and_a_deep_chain_are_groups_like_any_other():
    chain = [declare(f"c{n + 1}", parent=f"c{n}") for n in range(10_000)]
    driver = Driver([declare("a", parent="b"), declare("b", parent="a"), declare("s", parent="s"), *chain])
    groups = driver.settle()
    assert len(groups) == 10_003
    assert groups["t", "a"] == [("b", 0, 0)]
    driver.apply([end("deleted")])
    assert driver.settle() == {}
    assert driver.state.head.comments == driver.state.cache.hot.comment_ids.rows == 0


@pytest.mark.parametrize("status", ["closed", "deleted"])
def test_ending_a_thread_frees_its_records(status):
    driver = Driver([{"thread": "t", "comment": n % 50, "voter": n, "vote": 1} for n in range(25_000)])
    driver.settle()
    driver.apply([end(status)])
    assert [up for _, up, _ in driver.settle().get(TOP, [])] == ([500] * 50 if status == "closed" else [])
    assert sum(map(len, driver.changelog.values())) < 2000
    assert_no_stray_records(driver)


def test_another_method_or_prior_is_refused_unless_reranking_which_survives_a_crash(monkeypatch):
    monkeypatch.setattr(rankings, "REPUBLISHED_COMMENTS_MAX", 6)
    driver = Driver([counts(*row, thread=n) for n in range(20) for row in (("a", 3, 0), ("b", 99, 1))])
    driver.settle()
    for method in (Method("average"), Method(prior=(2, 2))):
        with pytest.raises(Failure, match=r"--method pairwise --prior 1,1.*--rerank"):
            driver.restart(method)
    driver.restart(Method("average"), rerank=True)
    assert len(driver.checkpoint().rankings) == 3
    driver.restart(Method("average"))
    assert driver.settle() == {(str(n), None): [("a", 3, 0), ("b", 99, 1)] for n in range(20)}


def test_a_newer_stored_format_is_refused():
    driver = Driver()
    driver.changelog[b"head"] = json.dumps({"format": 3}).encode()
    with pytest.raises(Failure, match=r"stored format 3.*upgrade"):
        driver.restart()


def test_a_comment_that_passes_others_rewrites_only_its_own_row():
    driver = Driver([counts(f"c{n}", n, 500) for n in range(1000)])
    driver.settle()
    driver.apply([counts("c0", 100_000, 500)])
    driver.checkpoint()
    assert driver.write_sql().comments.comment.strings() == ["c0"]
