"""The `betarank` command with faults: `python -m tests.chaos.sabotage FAULT... -- COMMAND FLAG...`.

A fault is one of `CHANGES`, or HARM-MOMENT-STEP, as in `kill-after-commit`. The second kind strike once
each, in the order given. `fail-after` is a step that worked but lost its reply. A fourth part says how often
the step passes first, as in `kill-before-commit-12`.
"""

import asyncio
import math
import signal
import sys
import tempfile
import time
import uuid
from collections import Counter

from betarank.admin.changelog_copy import ChangelogCopy
from betarank.cli import main
from betarank.kafka.errors import Transient
from betarank.kafka.producer import Producer
from betarank.kafka.reader import Reader
from betarank.state.head import Head
from betarank.store import database, writing
from betarank.stream import memory
from betarank.stream.pace import Pace
from betarank.stream.replica import Replica

# Passes of a step before any fault strikes it, so that there is something to lose. A lease has one fence.
PASSES = {"fence": 0, "produce": 5, "commit": 5, "sql": 3, "copy": 0}
BUGS = {"assert": AssertionError, "oserror": OSError}


class Plan:
    def __init__(self, faults):
        self._faults, self._passes = [fault.split("-") for fault in faults], Counter()

    def reach(self, moment, step):
        if not self._faults or self._faults[0][1:3] != [moment, step]:
            return
        self._passes[step] += 1
        if self._passes[step] <= int([*self._faults[0], PASSES[step]][3]):
            return
        harm = self._faults.pop(0)[0]
        print(f"struck: {harm}-{moment}-{step}", flush=True)
        if harm == "fail":
            raise (database.Unavailable if step == "sql" else Transient)("sabotage")
        if harm in BUGS:
            raise BUGS[harm]("sabotage")
        signal.raise_signal({"kill": signal.SIGKILL, "pause": signal.SIGSTOP}[harm])

    def surround_kafka(self, step, method):
        async def surrounded(*arguments):
            self.reach("before", step)
            result = await method(*arguments)
            self.reach("after", step)
            return result

        return surrounded

    def surround_sql(self, method):
        def surrounded(*arguments):
            self.reach("before", "sql")
            method(*arguments)
            self.reach("after", "sql")

        return surrounded


def remove_fence():
    """No two producers share a transactional id, so none shuts out another."""
    create = Producer.__init__
    Producer.__init__ = lambda self, cluster, _: create(self, cluster, uuid.uuid4().hex)


def remove_mark():
    """A write goes ahead whatever mark it finds."""
    move = writing.move_mark

    def move_from_any(connection, _, row):
        found = database.read_mark(connection, row["partition"])
        return move(connection, found and found._asdict(), row)

    writing.move_mark = move_from_any


def depose_leader():
    """One recovery hears from a broker that has missed all but the first checkpoints."""
    catch_up = Replica.catch_up

    async def cut_short(self):
        Replica.catch_up, read = catch_up, self.reader.read

        async def read_to_checkpoint_3():
            records = await read()
            for count, (key, value) in enumerate(records.pairs(), 1):
                if key == b"head" and Head.load(value).checkpoint == 3:
                    self.reader.position = 1
                    return records.take(slice(count))
            return records

        self.reader.read = read_to_checkpoint_3
        await self.read()
        while self.reader.position > 1:
            await self.read()
        self.reader.read = read

    Replica.catch_up = cut_short


def squeeze_cache():
    """For a tenth of the time the cache has room for nothing, so each thread pushes out the last.

    All the time, that would be too slow for the load. No thread is refused for it.
    """
    usual = memory.Memory.cache_bytes.fget
    memory.Memory.cache_bytes = property(lambda self: 1 if time.monotonic() % 0.3 < 0.03 else usual(self))
    memory.LARGEST_PART = math.inf


def deafen_to_forwarded():
    """What is forwarded stays on its way."""
    fetch = Reader._fetch

    async def unanswered(self, *arguments):
        await asyncio.sleep(math.inf if self.topic.name.endswith(".forwarded") else 0)
        return await fetch(self, *arguments)

    Reader._fetch = unanswered


def slow_copies():
    """A backup's partitions are of moments that lie far apart, so that much is forwarded between them."""
    catch_up = Replica.catch_up

    async def late(self):
        await asyncio.sleep(0.7)
        await catch_up(self)

    Replica.catch_up = late


CHANGES = {
    "squeezed-cache": squeeze_cache,
    "small-cache": lambda: setattr(memory, "_CACHES", memory._CACHES / 500),
    "without-fence": remove_fence,
    "without-mark": remove_mark,
    "deposed-leader": depose_leader,
    "no-temporary-folder": lambda: setattr(tempfile, "tempdir", "/dev/null"),
    "deaf-to-forwarded": deafen_to_forwarded,
    "slow-copies": slow_copies,
    "small-steps": lambda: setattr(Pace, "share", 1 / 1024),
}


def sabotage(faults):
    for fault in CHANGES.keys() & faults:
        CHANGES[fault]()
    plan = Plan(fault for fault in faults if fault not in CHANGES)
    Producer.start = plan.surround_kafka("fence", Producer.start)
    Producer.write = plan.surround_kafka("produce", Producer.write)
    Producer.commit = plan.surround_kafka("commit", Producer.commit)
    ChangelogCopy.checked = plan.surround_kafka("copy", ChangelogCopy.checked)
    database.Database.write = plan.surround_sql(database.Database.write)


if __name__ == "__main__":
    command = sys.argv.index("--")
    sabotage(sys.argv[1:command])
    main(sys.argv[command + 1 :], prog_name="betarank")
