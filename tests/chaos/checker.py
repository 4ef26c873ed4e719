"""What the votes topic says that readers may see. It shares no logic with the worker."""

import json
from bisect import bisect_left
from collections import defaultdict
from heapq import merge
from itertools import combinations, pairwise, product

from tests.chaos.load import RACE
from tests.reference_threads import Model

# Retractions on one comment that may wait for the same sweep, which takes them in any order. The load makes
# about this many in half a minute on one partition, and in two minutes on four.
SWEPT_TOGETHER_MAX = 16


class Truth:
    """Replays the partitions together, by their timestamps. The load makes sure that no near tie matters."""

    def __init__(self, records, bombs):
        self.model, self.records = Model(), len(records)
        self.rejected = list(bombs)
        """The partition and the first and last offset that each rejected record must stand for."""
        self._steps = defaultdict(lambda: defaultdict(list))
        """For each (thread, comment) and (parent, up, down), the steps after which a reader may see it."""
        self._retracted, self._ever_banned = defaultdict(list), set()
        partitions = defaultdict(list)
        for record in records:
            partition, offset = record.partition(), record.offset()
            if not any(partition == bombed and first <= offset <= last for bombed, first, last in bombs):
                partitions[partition].append(record)
        for step, record in enumerate(merge(*partitions.values(), key=lambda record: record.timestamp()[1])):
            event, late = _parse(record.value()), len(self.model.too_late)
            if event:
                self._apply(event, step)
            if not event or len(self.model.too_late) > late:
                self.rejected.append((record.partition(), record.offset(), record.offset()))

    @property
    def races(self):
        """How many had an erasure, and how many a ban."""
        ended = {thread for thread in self.model.ended if thread.startswith(RACE)}
        return len(ended & self.model.erased), len(ended & self._ever_banned)

    def objections(self, reader):
        """What this reader should never have seen. A comment may go back once for each restore."""
        for comment, states in list(reader.seen.items()):
            reached, restores = 0, list(reader.restores[comment])
            for seen, state in enumerate(states):
                steps = self._steps[comment].get(state)
                if not steps:
                    yield f"{reader.name} showed {comment} as {state}, which the input never had"
                    break
                if steps[-1] < reached and restores and restores.pop(0) <= seen:
                    reached = 0
                if steps[-1] < reached:
                    yield f"{reader.name} showed {comment} going back to {state}"
                    break
                reached = steps[bisect_left(steps, reached)]

    def _apply(self, event, step):
        touched = [(event["thread"], event["comment"])] if "comment" in event else []
        if event.get("mode") == "retract":
            for thread, comments in self.model.threads.items():
                for name, comment in comments.items():
                    if event["voter"] in comment.votes:
                        self._retracted[thread, name].append(comment.votes[event["voter"]][0])
                        touched.append((thread, name))
        if event.get("status") == "banned" and event["voter"] not in self._ever_banned:
            self._ever_banned.add(event["voter"])
            for thread, comments in self.model.threads.items():
                touched += [(thread, name) for name in comments if event["voter"] in comments[name].votes]
        self.model.apply(event)
        for thread, name in touched:
            comment = self.model.threads.get(thread, {}).get(name)
            if comment and comment.fields["status"] == "visible":
                # A ban and its end take a while to show, so either may hold for each such voter.
                tallies = map(comment.tally, _subsets(self._ever_banned & comment.votes.keys()))
                for (up, down), (ups, downs) in product(tallies, _lingering(self._retracted[thread, name])):
                    self._steps[thread, name][comment.fields["parent"], up + ups, down + downs].append(step)


def fallen_versions(reader):
    for key, versions in list(reader.versions.items()):
        for before, after in pairwise(versions):
            if after <= before:
                yield f"the version of {key} went from {before} to {after}"


def _subsets(voters):
    return (some for size in range(len(voters) + 1) for some in combinations(voters, size))


def _lingering(retracted):
    """The up- and downvotes that may still show, of those that erasures have taken from a comment."""
    latest = retracted[-SWEPT_TOGETHER_MAX:]
    yield from product(range(latest.count(1) + 1), range(latest.count(-1) + 1))
    for start in range(len(retracted) - len(latest)):
        yield retracted[start:].count(1), retracted[start:].count(-1)


def _parse(value):
    """None for a bad record, of the kinds that the load has."""
    try:
        event = json.loads(value or b"")
    except ValueError:
        return None
    usable = isinstance(event, dict) and event.keys() & {"thread", "voter"} and abs(event.get("vote", 0)) <= 1
    return event if usable else None
