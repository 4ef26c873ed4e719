"""A steady load of every kind of event, made so that its result is determined.

Order holds only within a partition of the votes topic. So all that touches one comment, its thread's end
and its voters' erasures included, enters through one partition: its door. Most doors are the thread's own
partition; the others make the worker forward.

The exceptions are erasures and bans, whose timestamps give them a place among the events of all partitions.
So in a race, one enters through another door than the votes before it and the closing after it. Bans and
the hiding of threads also go on all the time, through any door, with versions that mostly rise.

Partitions that are added become the doors of races and of further comments.
"""

import itertools
import json
import random
import time

from tests.integration.site import eventually

BURSTS_A_SECOND = 10
LASTING_THREADS, PASSING_THREADS = 24, 4
RACE = "race"
"""What the names of a race's thread and voter start with."""
# Races under way, and the seconds from the delivery of one of a race's steps to the sending of the next.
RACES_AT_ONCE, RACE_PAUSE_SECONDS = 4, 0.5
# The voters who get banned and let back, and how each always votes. A change could show in part meanwhile.
BANNED = {"b-up": 1, "b-down": -1}
BAD_RECORDS = [None, b"", b"\xff\xfe", b"{", b"[1]", b'{"vote": 1}', b'{"thread":"t","comment":"c","vote":7}']


class Load:
    """Comments `a*` get plain anonymous votes, and `m*` all kinds of event.

    Comments `e*` get votes of voters who get erased, and `b*` of voters who get banned and let back.
    """

    def __init__(self, site, seed, events_a_second):
        self._site, self._rng, self._rate = site, random.Random(seed), events_a_second
        self._producer = site.producer({"linger.ms": 20})
        self._names = (f"s{number}" for number in itertools.count())
        self._passing = [next(self._names) for _ in range(PASSING_THREADS)]
        self._doors = self._all_doors = site.partitions
        self._erased = [0] * self._doors
        self._homes, self._moderations = self._ask_homes(), itertools.count()

    def run(self, stop):
        lanes = [self._races(lane) for lane in range(RACES_AT_ONCE)]
        while not stop.wait(1 / BURSTS_A_SECOND):
            for lane in lanes:
                next(lane)
            for _ in range(self._rate // BURSTS_A_SECOND):
                door, value = self._record()
                self._producer.produce(self._site.topic("votes"), value, partition=door)
            self._producer.poll(0)
        assert not self._producer.flush(120), "the load was not delivered"

    def use_partitions(self, count):
        """Any thread may call it, once the votes topic has so many."""
        topic = self._site.topic("votes")
        eventually(lambda: len(self._producer.list_topics(topic, 30).topics[topic].partitions) >= count)
        self._all_doors = count

    def _ask_homes(self):
        """Each lasting thread's partition, as the client's own partitioner has it."""
        homes = {}
        for thread in (f"t{number}" for number in range(LASTING_THREADS)):
            self._producer.produce(
                self._site.topic("votes"),
                key=thread,
                on_delivery=lambda _, sent: homes.update({sent.key().decode(): sent.partition()}),
            )
        assert not self._producer.flush(120), "the load was not delivered"
        return homes

    def _races(self, lane):
        """Runs one race after another, and yields whenever it has to wait."""
        rng = random.Random(self._rng.random())
        for number in itertools.count(lane, RACES_AT_ONCE):
            partitions = self._all_doors
            name, door = f"{RACE}{number}", rng.randrange(partitions)
            other_door = rng.choice([other for other in range(partitions) if other != door] or [door])
            votes = [
                {"thread": name, "comment": comment, "vote": rng.choice([1, -1]), "voter": voter}
                for comment in ("x0", "x1")
                for voter in ("bystander", name)
            ]
            erasure = {"type": "erase", "voter": name, "mode": rng.choice(["retract", "anonymise"])}
            ban, is_ban = {"type": "voter", "voter": name, "status": "banned"}, rng.random() < 0.5
            yield from self._deliver(door, votes)
            yield from self._deliver(other_door, [ban if is_ban else erasure])
            yield from self._deliver(door, [{"type": "thread", "thread": name, "status": "closed"}])
            if is_ban:  # Too late for that thread.
                yield from self._deliver(rng.randrange(partitions), [ban | {"status": "active"}])

    def _deliver(self, door, events):
        delivered = []
        record = {"partition": door, "on_delivery": lambda *_: delivered.append(time.monotonic())}
        for event in events:
            self._producer.produce(self._site.topic("votes"), json.dumps(event), **record)
        while len(delivered) < len(events) or time.monotonic() < delivered[-1] + RACE_PAUSE_SECONDS:
            yield

    def _record(self):
        rng, partitions = self._rng, self._doors
        if rng.random() < 0.005:
            return rng.randrange(self._all_doors), rng.choice(BAD_RECORDS)
        if rng.random() < 0.003:
            return rng.randrange(self._all_doors), json.dumps(self._moderation())
        if self._all_doors > partitions and rng.random() < 0.2:
            door, thread = rng.randrange(partitions, self._all_doors), f"t{rng.randrange(LASTING_THREADS)}"
            return door, json.dumps(self._event(thread, f"{rng.choice('aam')}-by{door}", door))
        comment = rng.choice("aaaaaamme") + str(rng.randrange(4))
        if rng.random() < 0.1:
            thread = rng.choice(self._passing)
            door = int(thread[1:]) % partitions
            event = self._end(thread) if rng.random() < 0.01 else self._event(thread, comment, door)
        else:
            thread = f"t{rng.randrange(LASTING_THREADS)}"
            comment = f"b{comment[1]}" if rng.random() < 0.1 else comment
            door = (self._homes[thread] + comment.endswith("0")) % partitions
            event = self._event(thread, comment, door)
        return door, json.dumps(event)

    def _moderation(self):
        rng, number = self._rng, next(self._moderations)
        version = {"version": (number + rng.randrange(10)) * 10**6 + number}  # No two are equal.
        if rng.random() < 0.5:
            status = rng.choice(["banned", "active"])
            return {"type": "voter", "voter": rng.choice(list(BANNED)), "status": status} | version
        thread, status = rng.choice(["t0", "t1", self._passing[0]]), rng.choice(["hidden", "visible"])
        return {"type": "thread", "thread": thread, "status": status} | version

    def _end(self, thread):
        if self._rng.random() < 0.5:
            self._passing[self._passing.index(thread)] = next(self._names)
        return {"type": "thread", "thread": thread, "status": self._rng.choice(["closed", "deleted"])}

    def _event(self, thread, comment, door):
        rng = self._rng
        target, roll, side = {"thread": thread, "comment": comment}, rng.random(), rng.choice([1, 1, -1])
        if comment[0] == "a":
            return target | {"vote": side}
        if comment[0] == "b":
            voter = rng.choice([*BANNED, f"u{rng.randrange(400)}"])
            return target | {"vote": BANNED.get(voter, side), "voter": voter}
        if comment[0] == "e":
            if roll < 0.01:
                self._erased[door] += 1
                mode = rng.choice(["retract", "anonymise"])
                return {"type": "erase", "voter": f"gone{door}-{self._erased[door]}", "mode": mode}
            return target | {"vote": side, "voter": f"gone{door}-{self._erased[door] + rng.randrange(4)}"}
        version = {"version": rng.choice([None, rng.randrange(1000)]), "force": rng.random() < 0.05}
        if roll < 0.05:
            return target | {"type": "counts", "up": rng.randrange(100), "down": rng.randrange(20)}
        if roll < 0.15:
            status = "deleted" if roll < 0.0502 else rng.choice(["visible", "visible", "hidden"])
            fields = {"parent": rng.choice([None, "a1", "m1"]), "pinned": rng.random() < 0.2}
            fields |= {
                "type": "comment",
                "status": status,
                "created": rng.choice([None, rng.randrange(1000)]),
            }
            return target | fields | version
        if roll < 0.3:
            return target | {"vote": rng.choice([side, 0]), "previous": rng.choice([1, -1])}
        return target | {"vote": rng.choice([side, 0]), "voter": f"u{rng.randrange(40)}"} | version
