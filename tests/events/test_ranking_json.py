"""The kernel that writes rankings, against the JSON library."""

import msgspec
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from betarank.columns.texts import Texts
from betarank.events.ranking import RankedComment, Ranking
from betarank.events.ranking_json import Rankings, ranking_records

ids = st.text(st.characters(exclude_categories=["Cc", "Cs"]) | st.sampled_from('"\\/'), min_size=1)
counts = st.integers(0, 2**63 - 1) | st.integers(0, 1000)
comments = st.lists(st.builds(RankedComment, ids, counts, counts, st.booleans()), min_size=1, max_size=4)
rankings = st.builds(
    Ranking, ids, st.none() | ids, st.just("net"), st.just(2**62), st.just(0) | counts, comments
)


def plain_record(ranking):
    key = (f"{ranking.thread}\x1f{ranking.parent}" if ranking.parent else ranking.thread).encode()
    if ranking.total:
        return key, msgspec.json.encode(ranking), ()
    return key, None, (("betarank.version", str(ranking.version).encode()),)


@given(st.lists(rankings, max_size=4))
def test_records_are_those_of_the_json_library(groups):
    listed = [comment for group in groups for comment in group.comments]
    columns = Rankings(
        Texts.of([group.thread for group in groups]),
        Texts.of([group.parent or "" for group in groups]),
        np.array([group.total for group in groups], np.int64),
        np.array([len(group.comments) for group in groups], np.int64),
        Texts.of([each.comment for each in listed]),
        np.array([each.up for each in listed], np.int64),
        np.array([each.down for each in listed], np.int64),
        np.array([each.pinned for each in listed], np.bool_),
    )
    assert ranking_records(columns, "net", 2**62) == list(map(plain_record, groups))
