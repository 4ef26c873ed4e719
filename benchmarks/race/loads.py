"""Made-up vote logs, shaped like real ones, with the tallies that they must end in."""

from dataclasses import dataclass

import numpy as np

FOR_ALL = ("site", "hot", "anonymous")
FOR_BETARANK = ("replies", "tiny", "mispartitioned")
FIRST_VERSION = 1_800_000_000_000
VOTERS = 2_000_000
REVOTE_SHARE = 0.01  # 0.84% of the events in the Polis logs are re-votes.
REPLY_SHARE = 0.9
TOP_LEVEL = -1


def group_key(thread, parent):
    """A group's key in the rankings topic."""
    return thread if parent is None else f"{thread}\x1f{parent}"


@dataclass
class Load:
    """A row for each vote. Comments are numbered across all threads, and `parents` is indexed by them."""

    thread: np.ndarray
    comment: np.ndarray
    vote: np.ndarray
    voter: np.ndarray | None
    parents: np.ndarray
    mispartitioned: bool

    def records(self):
        """(key, value) for each event, in order. A reply is declared just before its first vote."""
        columns = [self.thread, self.comment, self.vote]
        shape = b'{"thread":"t3_%x","comment":"t1_%x","vote":%d}'
        if self.voter is not None:
            columns += [self.voter, FIRST_VERSION + np.arange(len(self.vote))]
            shape = shape[:-1] + b',"voter":"t2_%x","version":%d}'
        declaration = b'{"type":"comment","thread":"t3_%x","comment":"t1_%x","parent":"t1_%x"}'
        undeclared = self.parents.tolist()
        for row in zip(*(column.tolist() for column in columns), strict=True):
            key, comment = b"t3_%x" % row[0], row[1]
            if undeclared[comment] != TOP_LEVEL:
                yield key, declaration % (row[0], comment, undeclared[comment])
                undeclared[comment] = TOP_LEVEL
            yield key, shape % row

    def tallies(self):
        """{(group key, comment): (up, down)} after the last event."""
        counted = np.arange(len(self.vote))
        if self.voter is not None:
            pair = (self.comment * VOTERS + self.voter)[::-1]
            counted = counted[::-1][np.unique(pair, return_index=True)[1]]
        comments, first, slot = np.unique(self.comment[counted], return_index=True, return_inverse=True)
        up, down = (np.bincount(slot, self.vote[counted] == side).astype(int) for side in (1, -1))
        columns = self.thread[counted][first], self.parents[comments], comments, up, down
        return {
            (group_key(f"t3_{t:x}", None if p == TOP_LEVEL else f"t1_{p:x}"), f"t1_{c:x}"): (u, d)
            for t, p, c, u, d in zip(*(column.tolist() for column in columns), strict=True)
        }


def make(name, votes, seed):
    rng = np.random.default_rng(seed)
    sizes = _thread_sizes(name, votes, rng)
    firsts = np.cumsum(sizes) - sizes
    thread = rng.choice(len(sizes), votes, p=sizes / sizes.sum())
    comment = firsts[thread] + _zipf(sizes[thread], rng)
    voter = rng.integers(VOTERS, size=votes)
    approval = rng.beta(4, 1.2, sizes.sum())
    vote = np.where(rng.random(votes) < approval[comment], 1, -1)
    if name != "anonymous":
        again = np.flatnonzero(rng.random(votes) < REVOTE_SHARE)
        earlier = rng.integers(votes, size=len(again))
        thread[again], comment[again], voter[again] = thread[earlier], comment[earlier], voter[earlier]
        vote[again] = rng.integers(-1, 2, len(again))
    order = np.argsort(rng.random(len(sizes))[thread] + rng.exponential(0.05, votes))
    parents = _parents(np.repeat(firsts, sizes), REPLY_SHARE if name == "replies" else 0, rng)
    voters = None if name == "anonymous" else voter[order]
    return Load(thread[order], comment[order], vote[order], voters, parents, name == "mispartitioned")


def _thread_sizes(name, votes, rng):
    if name == "hot":
        return np.array([50_000])
    if name == "tiny":
        return rng.integers(1, 4, max(4, votes // 10))
    # About 20 votes a comment, and 30 comments in the median thread.
    return np.clip(rng.lognormal(np.log(30), 1.5, max(4, votes // 2_000)), 1, 20_000).astype(int)


def _zipf(limits, rng):
    """A number below each limit, small ones most often."""
    return (np.exp(rng.random(len(limits)) * np.log(limits + 1)) - 1).astype(int)


def _parents(first_in_thread, reply_share, rng):
    """A reply answers an earlier comment of its thread, the much-voted ones most often."""
    earlier = np.arange(len(first_in_thread)) - first_in_thread
    is_reply = (earlier > 0) & (rng.random(len(earlier)) < reply_share)
    return np.where(is_reply, first_in_thread + _zipf(earlier, rng), TOP_LEVEL)
