"""Faults that other vote systems have had, and the edges of each kind of event."""

import itertools
import json

import pytest

from betarank.errors import Failure
from betarank.order.methods import Method
from betarank.state import threads as threads_module
from tests.order.crowds import CRAFTED
from tests.state.driver import Driver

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
    assert driver.threads.state.votes.rows == 1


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
    assert driver.threads.state.comment_ids.in_use == 0


@pytest.mark.parametrize("status", ["closed", "deleted"])
def test_ending_a_thread_frees_memory_and_changelog_in_bounded_checkpoints(status, monkeypatch):
    monkeypatch.setattr("betarank.state.sweep.STEP_CHANGES", 100)
    driver = Driver([{"thread": "t", "comment": n % 50, "voter": n, "vote": 1} for n in range(250_000)])
    driver.settle()

    def sizes():
        state = driver.threads.state
        return sum(
            map(len, driver.changelog.values())
        ), state.votes.table.rows.nbytes + state.votes.slots.nbytes

    before = sizes()
    driver.apply([end(status)])
    while driver.threads.untidy:
        assert len(driver.checkpoint().changelog) < 120
    assert all(now < then / 20 for now, then in zip(sizes(), before, strict=True))
    assert [up for _, up, _ in driver.settle().get(TOP, [])] == ([5000] * 50 if status == "closed" else [])


def test_another_method_or_prior_is_refused_unless_reranking_which_survives_a_crash(monkeypatch):
    monkeypatch.setattr(threads_module, "REPUBLISHED_COMMENTS_MAX", 6)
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
    driver.changelog[b"head"] = json.dumps({"format": 2}).encode()
    with pytest.raises(Failure, match=r"stored format 2.*upgrade"):
        driver.restart()


def test_a_comment_that_passes_others_rewrites_only_its_own_row():
    driver = Driver([counts(f"c{n}", n, 500) for n in range(1000)])
    driver.settle()
    driver.apply([counts("c0", 100_000, 500)])
    driver.checkpoint()
    assert driver.write_sql().comments.comment.strings() == ["c0"]


def test_near_ties_that_an_earlier_release_ordered_are_published_again_once():
    driver = Driver([counts(row, *tally) for row, tally in enumerate(CRAFTED["many downvotes"](3000))])
    driver.settle()
    head = json.loads(driver.changelog[b"head"])
    del head["near_ties_limited"]
    driver.changelog[b"head"] = json.dumps(head).encode()
    for rankings, rows in ((1, 3000), (0, 0)):
        driver.restart()
        assert (len(driver.checkpoint().rankings), len(driver.write_sql().comments.up)) == (rankings, rows)
