"""The keys of the changelog. A store lists them in the order of their bytes."""

import re

from betarank.columns.arrays import Ints

HEAD = b"head"
PROBE = b"probe"
"""Its value is always null. An owner writes it to find out whether it has been fenced."""

MANIFEST, CHORE, ROSTER = b"thread/", b"chore/", b"roster/"
"""The head counts the records with these prefixes, and sums their checksums."""

VOTERS, FILTER, TALLIES = b"voters/", b"filter/", b"tallies/"
"""The prefixes of the parts of a thread's runs. Its manifest lists those."""

PREFIXES = CHORE, FILTER, ROSTER, TALLIES, MANIFEST, VOTERS
"""All prefixes of this format, in the order in which a store lists them."""

FORMAT_1_POSITION = b"position"
FORMAT_1 = re.compile(rb"position|(threads|comments|votes|erased|closings|history)/[0-9]+")


def is_ours(key: bytes) -> bool:
    """Whether betarank writes such keys. Any other record in the changelog is ignored."""
    return key == HEAD or key.startswith(PREFIXES) or bool(FORMAT_1.fullmatch(key))


def part_keys(prefix: bytes, threads: list[bytes], owner: Ints, run_id: Ints, number: Ints) -> list[bytes]:
    """The key of part `number[i]` of the run `run_id[i]` of the thread `threads[owner[i]]`, for each i.

    A control character ends the thread's id, since no id can hold one.
    """
    parts = zip(owner.tolist(), run_id.tolist(), number.tolist(), strict=True)
    return [b"%b%b\x1f%x/%d" % (prefix, threads[thread], run, part) for thread, run, part in parts]


def thread_of(key: bytes) -> bytes:
    """The id in the key of a manifest, a chore or a part."""
    return key.split(b"/", 3 if key.startswith(CHORE) else 1)[-1].partition(b"\x1f")[0]


def end_of(prefix: bytes) -> bytes:
    """A key above all that begin with the prefix, as UTF-8 never has this byte."""
    return prefix + b"\xff"
