import json
from collections import defaultdict

import pytest

from benchmarks.race import loads


@pytest.mark.parametrize("name", loads.FOR_ALL + loads.FOR_BETARANK)
def test_a_load_ends_in_the_tallies_that_the_race_checks_for(name, monkeypatch):
    monkeypatch.setattr(loads, "CHUNK_VOTES", 2000)
    load = loads.make(name, votes=5000, seed=1)
    parents, votes = {}, defaultdict(dict)
    for offset, (key, value) in enumerate(load.records()):
        event = json.loads(value)
        assert key.decode() == event["thread"]
        comment = event["thread"], event["comment"]
        if "parent" in event:
            parents[comment] = event["parent"]
        else:
            votes[comment][event.get("voter", offset)] = event["vote"]

    replayed = {}
    for (thread, comment), by_voter in votes.items():
        group, cast = loads.group_key(thread, parents.get((thread, comment))), list(by_voter.values())
        replayed[group, comment] = cast.count(1), cast.count(-1)
    assert load.tallies() == replayed
    assert (len(parents) > len(votes) / 2) == (name == "replies")
