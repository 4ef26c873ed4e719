"""The background walks over all stored threads, in the order of their ids.

The head holds each walk's place, so it goes on after a restart. A step needs a cache with nothing dirty, and
a flush must follow it. `share` is the part of a full step to take.
"""

from math import ceil

from betarank.columns.arrays import Ints
from betarank.state import rankings, sweep
from betarank.state.cache import Cache
from betarank.state.changelog import Changelog
from betarank.state.erasures import DONE, SWEEPING, WAITING, Erasures
from betarank.state.keys import MANIFEST


def next_threads(changelog: Changelog, start: bytes, share: float = 1) -> tuple[list[bytes], bytes | None]:
    """A step's ids from `start` on, and the id after them."""
    count = ceil(share * sweep.STEP_THREADS)
    ids = changelog.list_keys(MANIFEST, start, count + 1)
    return ids[:count], ids[count] if len(ids) > count else None


def republish_step(cache: Cache, skip: int, share: float) -> tuple[Ints, int]:
    """The next groups to publish again, and the `skip` for the next step."""
    head = cache.changelog.head
    ids, after = next_threads(cache.changelog, (head.republish_from or "").encode(), share)
    some = rankings.groups_of(cache, cache.hold(ids), skip, share * rankings.REPUBLISHED_COMMENTS_MAX)
    after = ids[some.done] if some.done < len(ids) else after
    head.republish_from = after.decode() if after else None
    return some.groups, some.skip


def begin_erasing(changelog: Changelog, erasures: Erasures) -> None:
    """Start a walk for the settled erasures. Their voters' votes must be in the store by its first step."""
    rows = erasures.in_use
    erasures.set_stage((rows["stage"] == WAITING) & (rows["time"] <= changelog.head.settled), SWEEPING)
    changelog.head.erase_from = "", None


def erasing_step(cache: Cache, erasures: Erasures, share: float) -> None:
    head = cache.changelog.head
    start, cursor = head.erase_from or ("", None)
    ids, after = next_threads(cache.changelog, start.encode(), share)
    swept = sweep.sweep(cache, erasures, ids, cursor, share, deleted=False)
    after = ids[swept.done] if swept.done < len(ids) else after
    head.erase_from = (after.decode(), swept.cursor) if after else None
    if not after:
        erasures.set_stage(erasures.in_use["stage"] == SWEEPING, DONE)
