from collections import Counter
from itertools import chain, count, islice

import msgspec

from betarank.columns.texts import Texts
from betarank.events.decode import decode
from betarank.events.types import Comment, Vote
from betarank.local import votes

NOW = 1_767_225_600


def test_made_up_events_are_valid_repeatable_and_vote_only_on_live_comments():
    events, again = (list(chain(*islice(votes.steps(5, lambda: NOW), 1000))) for _ in range(2))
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


def test_one_thread_needs_paging_and_a_later_step_is_small():
    past, *later = islice(votes.steps(5), 200)
    assert max(Counter(event.thread for event in past if isinstance(event, Comment)).values()) == 300
    assert max(map(len, later)) < 40


def test_comments_are_dated_in_the_past_at_first_and_then_by_the_clock():
    past, *later = islice(votes.steps(5, count(NOW).__next__), 200)
    first = [event.created for event in past if isinstance(event, Comment)]
    assert len(set(first)) == len(first)
    assert (NOW - 3 * 86_400) * 1000 < min(first) < (NOW - 86_400) * 1000
    posted = [event.created for event in chain(*later) if isinstance(event, Comment) and not event.status]
    assert min(posted) > max(first)
