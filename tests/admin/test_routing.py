"""The steps in which `send` writes a file."""

import json
from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from betarank.admin.routing import steps
from betarank.columns.texts import Texts
from betarank.events.decode import decode

PARTITIONS = 3
VOTERS, THREADS = st.sampled_from("uvw"), st.sampled_from("abcd")


def vote(thread, voter):
    return {"thread": thread, "comment": "c", "vote": 1} | ({"voter": voter} if voter else {})


def erasure(voter, mode="retract"):
    return {"type": "erase", "voter": voter, "mode": mode}


def ban(voter, status):
    return {"type": "voter", "voter": voter, "status": status}


def closing(thread):
    return {"type": "thread", "thread": thread, "status": "closed"}


def steps_of(events):
    batch, rejects = decode(Texts.of(list(map(json.dumps, events))))
    assert not rejects
    return list(steps([batch], PARTITIONS))


def order_matters(a, b):
    kinds = {a.get("type"), b.get("type")}
    if kinds & {"erase", "voter"}:
        return "thread" in kinds or (a.get("voter") == b.get("voter") and kinds != {"voter", None})
    return a["thread"] == b["thread"]


EVENTS = (
    st.builds(vote, THREADS, st.none() | VOTERS)
    | st.builds(erasure, VOTERS, st.sampled_from(["retract", "anonymise"]))
    | st.builds(ban, VOTERS, st.sampled_from(["banned", "active"]))
    | st.builds(closing, THREADS)
)


@given(st.lists(EVENTS, min_size=1, max_size=30, unique_by=json.dumps))
def test_each_event_is_written_once_and_after_those_that_it_depends_on(events):
    places = {}
    for number, step in enumerate(steps_of(events)):
        for partition, values in step.values.items():
            for row, (key, value) in enumerate(zip(step.keys[partition], values, strict=True)):
                event = json.loads(value)
                assert step.about_voters == ("thread" not in event)
                assert key == (None if step.about_voters else event["thread"].encode())
                assert places.setdefault(events.index(event), place := (number, partition, row)) == place
    assert len(places) == len(events)
    for a, b in combinations(range(len(events)), 2):
        if order_matters(events[a], events[b]):
            (step_a, partition_a, row_a), (step_b, partition_b, row_b) = places[a], places[b]
            assert step_a < step_b or (step_a == step_b and partition_a == partition_b and row_a < row_b)


def test_erasures_that_nothing_waits_for_share_one_step():
    events = [event for n in range(1000) for event in (vote("a", f"u{n}"), erasure(f"u{n}"), vote("b", None))]
    assert [step.about_voters for step in steps_of(events)] == [False, True]
