"""Made-up vote logs, shaped like real ones, with the tallies that they must end in."""

import binascii
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FOR_ALL = ("site", "hot", "anonymous", "aged")
FOR_BETARANK = ("replies", "tiny", "mispartitioned")
FIRST_VERSION = 1_800_000_000_000
VOTERS = 2_000_000
REVOTE_SHARE = 0.01  # 0.84% of the events in the Polis logs are re-votes.
REPLY_SHARE = 0.9
LATE_SHARE = 0.05  # In the Stack Exchange travel log, 30% of votes come over a week after the question.
FLARE_VOTES = 300_000  # In `aged`, the site's votes that pass during a thread's mean life.
TOP_LEVEL = -1
# Votes that are written as JSON at once: about 25 MB of it.
CHUNK_VOTES = 2**18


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
    mispartitioned: bool = False
    first_version: int = FIRST_VERSION

    def chunks(self):
        """Arrow arrays of the events' keys and values. A reply is declared just before its first vote."""
        undeclared = self.parents != TOP_LEVEL
        for start in range(0, len(self.vote), CHUNK_VOTES):
            rows = np.arange(start, min(start + CHUNK_VOTES, len(self.vote)))
            keys, values = self._votes(rows)
            waiting = np.flatnonzero(undeclared[self.comment[rows]])
            replies, first = np.unique(self.comment[rows[waiting]], return_index=True)
            if len(replies):
                undeclared[replies], places = False, waiting[first]
                declarations = _join(
                    *('{"type":"comment","thread":"', keys.take(places), '","comment":"t1_', _hex(replies)),
                    *('","parent":"t1_', _hex(self.parents[replies]), '"}'),
                )
                order = np.insert(np.arange(len(rows)), places, len(rows) + np.arange(len(places)))
                keys = pa.concat_arrays([keys, keys.take(places)]).take(order)
                values = pa.concat_arrays([values, declarations]).take(order)
            yield keys.cast(pa.binary()), values.cast(pa.binary())

    def records(self):
        """(key, value) for each event, in order."""
        for keys, values in self.chunks():
            yield from zip(keys.to_pylist(), values.to_pylist(), strict=True)

    def tallies(self):
        """{(group key, comment): (up, down)} after the last event."""
        if self.voter is None:
            counted = np.argsort(self.comment)
        else:
            counted = last_of_each(self.comment.astype(np.int64) * VOTERS + self.voter)
        starts = _run_starts(self.comment[counted])
        up, down = (np.add.reduceat(self.vote[counted] == side, starts, dtype=int) for side in (1, -1))
        comments = self.comment[counted[starts]]
        columns = self.thread[counted[starts]], self.parents[comments], comments, up, down
        return {
            (group_key(f"t3_{t:x}", None if p == TOP_LEVEL else f"t1_{p:x}"), f"t1_{c:x}"): (u, d)
            for t, p, c, u, d in zip(*(column.tolist() for column in columns), strict=True)
        }

    def _votes(self, rows):
        keys = _join("t3_", _hex(self.thread[rows]))
        parts = ['{"thread":"', keys, '","comment":"t1_', _hex(self.comment[rows])]
        parts += ['","vote":', _decimal(self.vote[rows])]
        if self.voter is not None:
            parts += [',"voter":"t2_', _hex(self.voter[rows])]
            parts += ['","version":', _decimal(self.first_version + rows)]
        return keys, _join(*parts, "}")


def last_of_each(keys):
    """The index of each distinct key's last occurrence, in the order of the keys."""
    order = np.argsort(keys)
    return np.maximum.reduceat(order, _run_starts(keys[order]))


def _run_starts(values):
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])


def _join(*parts):
    return pc.binary_join_element_wise(*parts, "")


def _decimal(numbers):
    return pa.array(numbers).cast(pa.string())


def _hex(numbers):
    """What "%x" makes of each number below 2**32."""
    digits = pa.py_buffer(binascii.hexlify(numbers.astype(">u4")))
    padded = pa.Array.from_buffers(pa.binary(8), len(numbers), [None, digits]).cast(pa.string())
    return pc.ascii_lpad(pc.ascii_ltrim(padded, "0"), 1, "0")


def make(name, votes, seed):
    rng = np.random.default_rng(seed)
    sizes = _thread_sizes(name, votes, rng)
    firsts = np.cumsum(sizes) - sizes
    thread = rng.choice(len(sizes), votes, p=sizes / sizes.sum()).astype(np.int32)
    comment = (firsts[thread] + _zipf(sizes[thread], rng)).astype(np.int32)
    voter = rng.integers(VOTERS, size=votes).astype(np.int32)
    approval = rng.beta(4, 1.2, sizes.sum())
    vote = np.where(rng.random(votes) < approval[comment], 1, -1).astype(np.int8)
    if name != "anonymous":
        again = np.flatnonzero(rng.random(votes) < REVOTE_SHARE)
        earlier = rng.integers(votes, size=len(again))
        thread[again], comment[again], voter[again] = thread[earlier], comment[earlier], voter[earlier]
        vote[again] = rng.integers(-1, 2, len(again))
    born = rng.random(len(sizes))[thread]
    age = rng.exponential(FLARE_VOTES / votes if name == "aged" else 0.05, votes)
    if name == "aged":
        late = rng.random(votes) < LATE_SHARE
        late[again[::2]] = True
        age[late] = rng.random(late.sum()) * (1 - born[late])
    order = np.argsort(born + age)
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
