import json
from collections import Counter, defaultdict

from benchmarks.years import History


def test_eras_reach_back_and_end_in_the_tallies_that_the_run_checks_for():
    history, votes, versions = History(seed=1, old_share=0.025), defaultdict(dict), []
    late, revotes = Counter(), Counter()
    for era in "123":
        for _, value in history.next_era(10_000).records():
            event = json.loads(value)
            by_voter, born = votes[event["thread"], event["comment"]], event["thread"][3]
            if born != era:
                (revotes if event["voter"] in by_voter else late)[era, born] += 1
            by_voter[event["voter"]] = event["vote"]
            versions.append(event["version"])

    cast = {comment: list(by_voter.values()) for comment, by_voter in votes.items()}
    replayed = {comment: (each.count(1), each.count(-1)) for comment, each in cast.items()}
    assert history.tallies(0) | history.tallies(1) | history.tallies(2) == replayed
    assert set(late) == set(revotes) == {("2", "1"), ("3", "1"), ("3", "2")}
    assert versions == sorted(set(versions))
