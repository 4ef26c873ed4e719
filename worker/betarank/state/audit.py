"""Checking that a store holds exactly the records that its head counts."""

from betarank.columns.arrays import fitting, numbered
from betarank.state.changelog import Changelog, Store, add_to, scan_all
from betarank.state.checksums import Damaged, verified
from betarank.state.head import Contents, Head
from betarank.state.manifests import Manifests
from betarank.state.record_keys import CHORE, FILTER, HEAD, MANIFEST, ROSTER
from betarank.state.runs import PREFIXES, filter_records, keys_of, read_runs

# Parts read at once, unless one run has more. That is at most 4 MiB of comments, and far less of voters.
_PARTS_AT_ONCE = 64


def audit(store: Store, *, runs: bool) -> Head | None:
    """Check the manifests, chores and roster against the head. Returns the head, or raises `Damaged`.

    That reads under 2 KB for each thread. With `runs` it also reads every part of every run. Otherwise a part
    is checked only when it is used.
    """
    [value] = store.get([HEAD])
    if value is None:
        if store.scan(b"", b"\xff", 1):
            raise Damaged.record(HEAD, "missing")
        return None
    changelog, found = Changelog(store, Head.load(value)), Contents()
    for prefix in (CHORE, ROSTER, MANIFEST):
        for records in scan_all(store, prefix):
            keys, values = zip(*records, strict=True)
            add_to(found, keys, verified(keys, values), 1)
            if runs and prefix == MANIFEST:
                _read_parts(changelog, Manifests.read(changelog, [key[len(prefix) :] for key in keys]))
    _compare(found, changelog.head.contents)
    return changelog.head


def _read_parts(changelog: Changelog, manifests: Manifests) -> None:
    """Read all runs of these threads and their filters. Reading is what tests the checksums."""
    for kind in PREFIXES:
        left = manifests.runs_of(kind)
        while len(left):
            count = fitting(left["parts"][:_PARTS_AT_ONCE], _PARTS_AT_ONCE)
            some, left = left[:count], left[count:]
            read_runs(changelog, kind, manifests.ids, some)
            changelog.read(keys_of(FILTER, manifests.ids, some, *numbered(filter_records(some))))


def _compare(found: Contents, expected: Contents) -> None:
    """Raise `Damaged` if the two differ. If they differ by one record, the XOR of their keys names it."""
    lacking, difference = expected.records - found.records, int(found.keys, 16) ^ int(expected.keys, 16)
    key = difference.to_bytes(-(-difference.bit_length() // 8), "little")
    if abs(lacking) == 1 and key.startswith((CHORE, ROSTER, MANIFEST)):
        raise Damaged.record(key, "missing" if lacking > 0 else "one that the head does not know of")
    if lacking:
        raise Damaged(
            f"the head counts {expected.records:,} threads' records, and there are {found.records:,}"
        )
    if found != expected:
        raise Damaged("the last record of a thread, or the last head, is missing")
