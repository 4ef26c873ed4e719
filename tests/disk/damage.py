"""Reads a local store after each of many harms: `python -m tests.disk.damage FOLDER TRIALS`.

It prints how often each harm had each outcome, as JSON. LMDB trusts its file and can crash, so each trial
has a process of its own.
"""

import json
import os
import random
import re
import resource
import signal
import sys
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from betarank.disk.folder import Folder
from betarank.disk.local_store import Bookmark
from betarank.errors import Failure
from betarank.state.audit import audit
from betarank.state.changelog import Changelog
from betarank.state.checksums import CHECKSUM_BYTES, Damaged
from betarank.state.head import Head
from betarank.state.record_keys import HEAD, MANIFEST
from tests.reference_threads import random_events
from tests.state.driver import Driver

PAGE_BYTES = resource.getpagesize()
# Seconds after which a trial counts as hanging.
TRIAL_SECONDS = 30


def cut_short(data, rng):
    del data[rng.randrange(1, len(data)) :]


def zeroed(data, rng):
    size = rng.choice([64, 512, PAGE_BYTES])
    start = rng.randrange(len(data) // size) * size
    data[start : start + size] = bytes(size)


def flipped(data, rng):
    for _ in range(rng.choice([1, 3, 10])):
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)


def flipped_in_a_header(data, rng):
    """The first two pages describe the file, and each other begins with the places of its records."""
    page = rng.choice([rng.randrange(2), rng.randrange(len(data) // PAGE_BYTES)])
    data[page * PAGE_BYTES + rng.randrange(152 if page < 2 else 32)] ^= 1 << rng.randrange(8)


def flipped_in_a_key(data, rng):
    found = rng.choice(list(re.finditer(rb"thread/t\d+", data)))
    data[rng.randrange(*found.span())] ^= 1 << rng.randrange(8)


HARMS = cut_short, zeroed, flipped, flipped_in_a_header, flipped_in_a_key


def stored_state():
    """Many threads that are a manifest alone, and a few with runs of both kinds."""
    rng = random.Random(0)
    driver = Driver(list(random_events(rng, 1500, threads=500, ending=0, erasing=0.002)))
    driver.apply(list(random_events(rng, 3000, threads=3, comments=40, voters=300, ending=0, erasing=0)))
    driver.settle()
    return driver.changelog


def read_all(store, records):
    """As a running worker does, with no audit. Each read must be right, whatever the others were."""

    def find(key):
        """Only a thread's manifest is ever asked for without knowing that it exists."""
        found = (changelog.find if key.startswith(MANIFEST) else changelog.read)([key])
        return bool(found and found[0].size[0] >= 0) and found[0].data.tobytes()

    def walk(start):
        return changelog.list_keys(MANIFEST, start, 50)

    changelog = Changelog(store, Head.load(records[HEAD]))
    threads = sorted(key.removeprefix(MANIFEST) for key in records if key.startswith(MANIFEST))
    reads = [(find, key, value[:-CHECKSUM_BYTES]) for key, value in records.items() if key != HEAD]
    reads += [(find, MANIFEST + thread + b"new", False) for thread in threads[::10]]
    reads += [(walk, threads[at], threads[at : at + 50]) for at in range(0, len(threads), 50)]
    reads += [(walk, b"", threads[:50])]
    outcome = "right"
    for read, argument, expected in reads:
        try:
            if (found := read(argument)) != expected:
                return "missed" if read is walk or found is False else f"wrong: {argument}"
        except Damaged:
            outcome = "damaged"
    return outcome


def trial(folder, records):
    with closing(folder.open(0)) as store:
        outcome = read_all(store, records)
        try:
            audit(store, runs=True)
            store.write([(HEAD, records[HEAD])], Bookmark(2, 0))
        except (Damaged, Failure):
            return {"right": "damaged", "missed": "missed until the audit"}.get(outcome, outcome)
        return outcome


def in_a_child(function, *arguments):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        signal.alarm(TRIAL_SECONDS)
        try:
            os.write(writing, function(*arguments).encode())
        except Exception as error:
            os.write(writing, repr(error).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        outcome, code = pipe.read(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return signal.Signals(-code).name if code else outcome


def main(path, trials):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    folder, records, outcomes = Folder(path, "id"), stored_state(), defaultdict(Counter)
    with closing(folder.open(0)) as store:
        store.write(list(records.items()), Bookmark(1, 0))
    whole = store.path.read_bytes()
    assert trial(folder, records) == "right"
    for harm in HARMS:
        for seed in range(trials):
            harm(data := bytearray(whole), random.Random(seed))
            store.path.write_bytes(data)
            outcomes[harm.__name__][in_a_child(trial, folder, records)] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
