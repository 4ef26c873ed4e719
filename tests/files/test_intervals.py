"""`evaluate`'s intervals hold the truth about as often as they claim, on votes from a known model."""

import io

import numpy as np
import pytest

from betarank.files.evaluation import count_pairs
from betarank.files.intervals import Jackknife
from betarank.files.layout import Layout
from betarank.files.read import read
from betarank.order.methods import Method

METHODS = [Method(name) for name in ("pairwise", "wilson", "average", "net")]


def made_up_log(random, thread_sizes):
    """Each comment has its own chance of an upvote, and some get far more votes than others."""
    thread = np.repeat(np.arange(len(thread_sizes)), thread_sizes)
    chance, votes = random.beta(3, 1.5, len(thread)), random.lognormal(2.3, 1, len(thread)).astype(int) + 1
    comment = random.permutation(np.repeat(np.arange(len(thread)), votes))
    vote = np.where(random.random(len(comment)) < chance[comment], 1, -1)
    rows = zip(thread[comment].tolist(), comment.tolist(), vote.tolist(), strict=True)
    return "thread,comment,vote\n" + "".join(f"{t},{c},{v}\n" for t, c, v in rows)


def pairs_of(log):
    chunks = read(io.BufferedReader(io.BytesIO(log.encode())), "log", Layout({}, None))
    return count_pairs(list(chunks), METHODS, 0.5)


@pytest.mark.parametrize(("thread_sizes", "by_thread"), [([60], False), ([3, 4, 5, 8] * 15, True)])
def test_intervals_cover_the_truth_and_are_not_much_too_wide(thread_sizes, by_thread):
    random = np.random.default_rng(0)
    logs = [pairs_of(made_up_log(random, thread_sizes)) for _ in range(300)]
    truth = {
        m: sum(log.agreed[m].sum() for log in logs) / sum(log.scored.sum() for log in logs) for m in METHODS
    }
    scores, differences, widths = [], [], []
    for jackknife in map(Jackknife, logs):
        assert jackknife.by_thread == by_thread
        scores += [
            each.score.low <= truth[each.method] <= each.score.high for each in jackknife.standings(METHODS)
        ]
        best, other = jackknife.standings(METHODS[:2])
        differences.append(other.behind.low <= truth[best.method] - truth[other.method] <= other.behind.high)
        widths.append((other.behind.high - other.behind.low) / (other.score.high - other.score.low))
    assert 0.92 < np.mean(scores) < 0.98 and 0.92 < np.mean(differences) < 0.99
    assert np.median(widths) < 1  # Unpaired, a difference would vary more than either score.


def test_one_huge_thread_among_many_small_ones_is_too_few():
    assert not Jackknife(pairs_of(made_up_log(np.random.default_rng(0), [200] + [3] * 100))).by_thread
