"""A plain model of what events do, written from the docs. It shares no code with the product."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from math import inf

from tests.reference_order import published_order

LOWEST = -(2**63)


@dataclass
class Comment:
    fields: dict = field(default_factory=lambda: {"parent": None, "status": "visible", "pinned": False})
    versions: dict = field(default_factory=dict)
    imported: tuple = (0, 0)
    unowned: dict = field(default_factory=lambda: defaultdict(int))
    votes: dict = field(default_factory=dict)
    created: float = inf

    def tally(self, banned=()):
        cast = [vote for voter, (vote, _) in self.votes.items() if voter not in banned]
        return tuple(
            max(0, imported + self.unowned[side] + cast.count(side))
            for imported, side in zip(self.imported, (1, -1), strict=True)
        )

    def disown(self, voter, banned):
        self.unowned[self.votes.pop(voter)[0]] += voter not in banned


def version_if_it_wins(event, held):
    """The version that is held after the event, or None if the event loses."""
    version = event.get("version")
    if event.get("force"):
        return LOWEST if version is None else version
    if version is None:
        return held
    return version if version >= held else None


class Model:
    def __init__(self, events=()):
        self.threads, self.ended, self.erased, self.too_late = defaultdict(dict), {}, set(), []
        self.hidden, self.banned, self._versions = set(), set(), {}
        for event in events:
            self.apply(event)

    def apply(self, event):
        kind, thread = event.get("type") or "vote", event.get("thread")
        if event.get("voter") in self.erased or self.ended.get(thread) == "deleted":
            return
        if kind == "erase":
            self._erase(event["voter"], event["mode"])
        elif kind == "voter":
            self._flag(self.banned, event["voter"], event["status"] == "banned", event)
        elif kind == "thread" and event["status"] in ("hidden", "visible"):
            self._flag(self.hidden, thread, event["status"] == "hidden", event)
        elif kind == "thread":
            self._end(thread, event["status"])
        elif kind == "vote" and thread in self.ended:
            self.too_late.append(event)
        else:
            getattr(self, f"_{kind}")(self.threads[thread].setdefault(event["comment"], Comment()), event)

    def groups(self):
        """{(thread, parent): [(comment, up, down), ...]}, best first."""
        tiers = defaultdict(lambda: {True: {}, False: {}})
        for thread, comments in self.threads.items():
            for name, comment in comments.items():
                if comment.fields["status"] == "visible" and thread not in self.hidden:
                    tiers[thread, comment.fields["parent"]][comment.fields["pinned"]][name] = comment
        return {
            group: [*self._ranked(tier[True]), *self._ranked(tier[False])] for group, tier in tiers.items()
        }

    def _ranked(self, comments):
        tallies = {name: comment.tally(self.banned) for name, comment in comments.items()}
        created = {name: comment.created for name, comment in comments.items()}
        return [(name, *tallies[name]) for name in published_order(tallies, created)]

    def _flag(self, flagged, name, value, event):
        version = version_if_it_wins(event, self._versions.get((event["type"], name), LOWEST))
        if version is not None:
            self._versions[event["type"], name] = version
            flagged.add(name) if value else flagged.discard(name)

    def _vote(self, comment, event):
        voter = event.get("voter")
        if voter is None:
            comment.unowned[event["vote"]] += 1
            comment.unowned[event.get("previous")] -= 1
            return
        _, held = comment.votes.get(voter, (0, LOWEST))
        if (version := version_if_it_wins(event, held)) is not None:
            comment.votes[voter] = event["vote"], version

    def _counts(self, comment, event):
        comment.imported = event["up"], event["down"]

    def _comment(self, comment, event):
        deleted = "deleted" in (comment.fields["status"], event.get("status"))
        for name in comment.fields:
            given = name in event and (name == "parent" or event[name] is not None)
            version = version_if_it_wins(event, comment.versions.get(name, LOWEST))
            if given and version is not None:
                comment.fields[name], comment.versions[name] = event[name], version
        if (created := event.get("created")) is not None:
            if isinstance(created, str):
                created = round(1000 * datetime.fromisoformat(created).timestamp())
            comment.created = created if event.get("force") else min(comment.created, created)
        if deleted:
            comment.fields["status"] = "deleted"

    def _end(self, thread, status):
        self.ended[thread] = status
        for comment in self.threads[thread].values():
            for voter in list(comment.votes):
                comment.disown(voter, self.banned)
        if status == "deleted":
            del self.threads[thread]

    def _erase(self, voter, mode):
        self.erased.add(voter)
        for comments in self.threads.values():
            for comment in comments.values():
                if voter in comment.votes:
                    comment.disown(voter, self.banned) if mode == "anonymise" else comment.votes.pop(voter)


_TALLIES = [(24, 3), (4, 0), (71, 10), (5, 0), (13, 1), (70, 8), (0, 0), (1, 1), (3, 0), (23, 3)]
_ODD_IDS = ["A", "a", "é", "10", "9", 'q"\\', "a/b", "\U0001f600", "\uffff"]


def random_events(rng, count, threads=6, comments=12, voters=20, ending=0.01, erasing=0.01, undoing=0):
    """Events of every kind, among few enough ids to collide often, rich in ties and cycles.

    With `undoing`, that share are bans and hidden threads or their reverse, and others may have `force` and
    `created`. Release 0.1.0 knew none of these.
    """
    for event in _first_events(rng, count, threads, comments, voters, ending, erasing):
        if undoing and rng.random() < undoing:
            thread = {"type": "thread", "thread": f"t{rng.randrange(threads)}"}
            voter = {"type": "voter", "voter": f"u{rng.randrange(voters)}"}
            about, statuses = rng.choice(
                [(thread, ["hidden", "visible", "visible"]), (voter, ["banned", "active"])]
            )
            event = about | {"status": rng.choice(statuses), "version": rng.choice([None, *range(-2, 8)])}
        if undoing and "version" in event and rng.random() < 0.1:
            event["force"] = rng.choice([True, True, False])
        if undoing and event.get("type") == "comment" and rng.random() < 0.3:
            event["created"] = rng.choice([0, *range(999, 1003), "1970-01-01T01:00:01+01:00", None])
        yield event


def _first_events(rng, count, threads, comments, voters, ending, erasing):
    def comment():
        return rng.choice(_ODD_IDS) if rng.random() < 0.2 else f"c{rng.randrange(comments)}"

    def maybe(**fields):
        return {name: value for name, value in fields.items() if rng.random() < 0.6}

    for _ in range(count):
        roll, voter, side = rng.random(), f"u{rng.randrange(voters)}", rng.choice([1, 1, -1, 0])
        thread, version = f"t{rng.randrange(threads)}", rng.choice([LOWEST, None, *range(-2, 8)])
        target = {"thread": thread, "comment": comment()}
        if roll < ending:
            yield {"type": "thread", "thread": thread, "status": rng.choice(["closed", "closed", "deleted"])}
        elif roll < ending + erasing:
            yield {"type": "erase", "voter": voter, "mode": rng.choice(["retract", "anonymise"])}
        elif roll < 0.15:
            up, down = rng.choice(_TALLIES)
            yield {"type": "counts", **target, "up": up, "down": down}
        elif roll < 0.35:
            status = rng.choice(["visible"] * 6 + ["hidden"] * 3 + ["deleted", None])
            parent, pinned = rng.choice([None, "c0", "c1", comment()]), rng.choice([True, False, False, None])
            yield {
                "type": "comment",
                **target,
                **maybe(parent=parent, status=status, pinned=pinned, version=version),
            }
        elif roll < 0.5:
            yield {**target, "vote": side, **maybe(previous=rng.choice([1, -1, 0, None]))}
        else:
            yield {**target, "vote": side, "voter": voter, **maybe(version=version)}
