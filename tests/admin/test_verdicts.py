"""Which comments `verify --against` calls different, on simulated sites that we trail by varying delays."""

import random
from collections import Counter

import pytest

from betarank.admin.against.verdicts import History, Shown, Verdict, judge

# Twenty looks, ten ticks apart. A change may take up to seven looks to arrive.
TICKS, LOOKS, FEED_LOOKS = 10, 20, 7
STARTS = [look - FEED_LOOKS if look >= FEED_LOOKS else None for look in range(LOOKS)]


def verdict(ours, site, starts=STARTS, votes_only=False):
    return judge(History("t", "c", ours, site), starts, votes_only=votes_only)


def simulated(draw, chance, voters, error=0):
    """At each tick, with this chance, one of the voters changes their vote. We have `error` more upvotes."""
    votes, tally, past = {}, Counter({1: 1000}), []
    for _ in range(TICKS * (FEED_LOOKS + LOOKS)):
        if draw.random() < chance:
            voter, vote = draw.randrange(voters), draw.choice([1, 1, 0, -1])
            tally.update({votes.get(voter, 0): -1})
            tally[vote], votes[voter] = tally[vote] + 1, vote
        past.append(Shown(tally[1], tally[-1], ""))
    ticks, delay = range(TICKS * FEED_LOOKS, len(past), TICKS), draw.randrange(TICKS * FEED_LOOKS)
    ours = [past[tick - delay] for tick in ticks]
    return [shown._replace(up=shown.up + error) for shown in ours], [past[tick] for tick in ticks]


@pytest.mark.parametrize("voters", [1, 3, 30, 10**9])
def test_delay_alone_is_never_a_difference(voters):
    draw = random.Random(voters)
    verdicts = Counter(verdict(*simulated(draw, chance, voters)) for chance in [0.005, 0.03, 0.2, 1] * 250)
    assert set(verdicts) == {Verdict.AGREES, Verdict.UNDECIDED}, verdicts


@pytest.mark.parametrize(("chance", "error"), [(0, 1), (0, -1), (0.03, 10), (0.03, -10), (1, 60), (1, -60)])
def test_a_difference_is_found_if_delay_cannot_explain_it(chance, error):
    draw = random.Random(0)
    assert {verdict(*simulated(draw, chance, 10**9, error)) for _ in range(50)} == {Verdict.DIFFERS}


def test_one_vote_too_many_on_a_busy_comment_is_not_called_right():
    draw = random.Random(0)
    assert Verdict.AGREES not in {verdict(*simulated(draw, 0.1, 10**9, 1)) for _ in range(200)}


def test_parents_hiding_and_comments_with_no_votes():
    unvoted, reply = [Shown(0, 0, "")] * LOOKS, [Shown(0, 0, "p")] * LOOKS
    absent = [None] * LOOKS
    assert verdict(reply, unvoted) == verdict(absent, unvoted) == verdict(unvoted, absent) == Verdict.DIFFERS
    assert verdict(absent, unvoted, votes_only=True) == Verdict.AGREES
    assert verdict(unvoted, [*unvoted[:-3], *reply[:3]]) != Verdict.DIFFERS
    assert verdict(reply, [*unvoted[:-3], *absent[:3]]) == Verdict.UNDECIDED


def test_a_change_that_comes_late_is_told_apart_and_few_looks_decide_only_what_rests():
    old, new = Shown(1, 0, ""), Shown(2, 0, "")
    assert verdict([old] * 3 + [new] * 17, [new] * 20) == Verdict.AGREES
    assert verdict([old] * 12 + [new] * 8, [new] * 20) == Verdict.AGREES_LATE
    assert verdict([old] * 3, [new] * 3, [None, None, 0]) == Verdict.DIFFERS
    assert verdict([old] * 3, [new, new, Shown(3, 0, "")], [None, None, 0]) == Verdict.UNDECIDED
