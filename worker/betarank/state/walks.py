"""Walking over all stored threads in the order of their ids. `share` is the part of a full step to take."""

from math import ceil

from betarank.columns.arrays import Ints
from betarank.state import rankings, sweep
from betarank.state.cache import Cache
from betarank.state.changelog import Changelog
from betarank.state.keys import MANIFEST


def next_threads(changelog: Changelog, start: bytes, share: float = 1) -> tuple[list[bytes], bytes | None]:
    """A step's ids from `start` on, and the id after them."""
    count = ceil(share * sweep.STEP_THREADS)
    ids = changelog.list_keys(MANIFEST, start, count + 1)
    return ids[:count], ids[count] if len(ids) > count else None


def republish_step(cache: Cache, skip: int, share: float) -> tuple[Ints, int]:
    """The next groups to publish again, and the `skip` for the next step. Nothing may be dirty."""
    head = cache.changelog.head
    ids, after = next_threads(cache.changelog, (head.republish_from or "").encode(), share)
    some = rankings.groups_of(cache, cache.hold(ids), skip, share * rankings.REPUBLISHED_COMMENTS_MAX)
    after = ids[some.done] if some.done < len(ids) else after
    head.republish_from = after.decode() if after else None
    return some.groups, some.skip
