"""Walks: going over all stored threads in the order of their ids, one bounded step at a time."""

from math import ceil
from typing import NamedTuple

from betarank.columns.arrays import Ints
from betarank.state import rankings, sweep
from betarank.state.cache import Cache
from betarank.state.changelog import Changelog
from betarank.state.manifests import Manifests
from betarank.state.record_keys import MANIFEST


class WalkStep(NamedTuple):
    manifests: Manifests
    """Those of the threads that the step may take, in the order of their ids."""
    after: bytes | None
    """The id of the thread that follows them, or None if they are the last."""

    def resume_at(self, done: int) -> bytes | None:
        """Where the walk goes on once so many of these threads are done, or None if it is over."""
        return self.manifests.ids[done] if done < len(self.manifests.ids) else self.after


def next_step(changelog: Changelog, start: bytes, share: float = 1) -> WalkStep:
    """The stored threads from the id `start` on, up to this share of `STEP_THREADS`."""
    count = ceil(share * sweep.STEP_THREADS)
    ids, payloads, checksums = changelog.scan(MANIFEST, start, count + 1)
    manifests = Manifests.unpack(ids[:count], payloads.take(slice(count)), checksums[:count])
    return WalkStep(manifests, ids[count] if len(ids) > count else None)


def next_threads(changelog: Changelog, start: bytes) -> tuple[list[bytes], bytes | None]:
    """The ids of a full step, and the id that follows them."""
    manifests, after = next_step(changelog, start)
    return manifests.ids, after


def republish_step(cache: Cache, skip: int, share: float) -> tuple[Ints, int]:
    """The next groups to publish after a change of method, prior or `--top`, and the next step's `skip`.

    It moves the head's `republish_from` on. Nothing may be dirty.
    """
    head = cache.changelog.head
    step = next_step(cache.changelog, (head.republish_from or "").encode(), share)
    threads = cache.hold(step.manifests.ids)
    some = rankings.groups_of(cache, threads, skip, share * rankings.REPUBLISHED_COMMENTS_MAX)
    after = step.resume_at(some.done)
    head.republish_from = after.decode() if after else None
    return some.groups, some.skip
