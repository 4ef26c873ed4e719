from itertools import chain, islice

import msgspec

from betarank.columns.texts import Texts
from betarank.events.decode import decode
from betarank.events.types import Vote
from betarank.local import votes


def test_made_up_events_are_valid_repeatable_and_vote_only_on_live_comments():
    events, again = (list(chain(*islice(votes.steps(5), 1000))) for _ in range(2))
    assert events == again
    assert decode(Texts.of_bytes(list(map(msgspec.json.encode, events))))[1] == []
    live, ever = set(), set()
    for event in events:
        name = event.thread, event.comment
        if isinstance(event, Vote):
            assert name in live
        elif event.status == "deleted":
            live.remove(name)
        else:
            assert name not in ever  # A deleted id could not come back.
            live.add(name)
            ever.add(name)
    assert len(live) < len(ever)
