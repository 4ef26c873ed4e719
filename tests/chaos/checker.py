"""What the votes topic says that readers may see. It shares no logic with the worker."""

import json
from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise

from tests.reference_threads import Model


class Truth:
    """The load lets one partition alone touch a comment, so partitions can be replayed in any order."""

    def __init__(self, records):
        self.model, self.rejected, self.records = Model(), [], len(records)
        self._steps = defaultdict(lambda: defaultdict(list))
        """For each (thread, comment) and (parent, up, down), the offsets after which a reader may see it."""
        self._retracted = defaultdict(list)
        for record in records:
            event, late = _parse(record.value()), len(self.model.too_late)
            if event:
                self._apply(event, record.offset())
            if not event or len(self.model.too_late) > late:
                self.rejected.append((record.partition(), record.offset()))

    def objections(self, reader):
        """What this reader should never have seen."""
        for comment, states in list(reader.seen.items()):
            reached = 0
            for state in states:
                offsets = self._steps[comment].get(state)
                if not offsets:
                    yield f"{reader.name} showed {comment} as {state}, which the input never had"
                    break
                if offsets[-1] < reached:
                    yield f"{reader.name} showed {comment} going back to {state}"
                    break
                reached = offsets[bisect_left(offsets, reached)]

    def _apply(self, event, offset):
        touched = [(event["thread"], event["comment"])] if "comment" in event else []
        if event.get("mode") == "retract":
            for thread, comments in self.model.threads.items():
                for name, comment in comments.items():
                    if event["voter"] in comment.votes:
                        self._retracted[thread, name].append(comment.votes[event["voter"]][0])
                        touched.append((thread, name))
        self.model.apply(event)
        for thread, name in touched:
            comment = self.model.threads.get(thread, {}).get(name)
            if comment and comment.fields["status"] == "visible":
                up, down = comment.tally()
                # The latest retractions may not show yet.
                for vote in [0, *reversed(self._retracted[thread, name])]:
                    up, down = up + (vote == 1), down + (vote == -1)
                    self._steps[thread, name][comment.fields["parent"], up, down].append(offset)


def fallen_versions(reader):
    for key, versions in list(reader.versions.items()):
        for before, after in pairwise(versions):
            if after <= before:
                yield f"the version of {key} went from {before} to {after}"


def _parse(value):
    """None for a bad record, of the kinds that the load has."""
    try:
        event = json.loads(value or b"")
    except ValueError:
        return None
    usable = isinstance(event, dict) and event.keys() & {"thread", "voter"} and abs(event.get("vote", 0)) <= 1
    return event if usable else None
