"""Public vote logs, through real Kafka, end in their published tallies and in the exact order."""

import csv
import gzip
import random
from xml.etree import ElementTree

import pytest

from tests.integration.site import Site, eventually
from tests.reference_order import published_order


@pytest.fixture(params=["sqlite", "postgresql"])
def any_site(request, brokers, prefix, tmp_path):
    database = request.getfixturevalue("database") if request.param == "postgresql" else None
    with Site(brokers, prefix, tmp_path, database) as site:
        yield site


def rows_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def test_shuffled_polis_logs_and_steam_counts_end_in_the_expected_order(any_site, data):
    events, expected = [], {}
    for folder in (data / "polis").iterdir():
        events += [
            {"thread": folder.name, "comment": row["comment-id"], "voter": int(row["voter-id"])}
            | {"vote": int(row["vote"]), "version": int(row["timestamp"])}
            for row in rows_of(folder / "votes.csv")
        ]
        comments = rows_of(folder / "comments.csv")  # Five have no vote at all.
        events += [
            {"type": "comment", "thread": folder.name, "comment": row["comment-id"]} for row in comments
        ]
        last = rows_of(folder / "expected-last-vote.csv")
        tallies = {row["comment-id"]: (int(row["agrees"]), int(row["disagrees"])) for row in last}
        expected[folder.name, None] = [(comment, *tallies[comment]) for comment in published_order(tallies)]
    assert len(expected) == 7
    games = rows_of(data / "counts/steam.csv")
    tallies = {row["appid"]: (int(row["positive_ratings"]), int(row["negative_ratings"])) for row in games}
    events += [
        {"type": "counts", "thread": "steam", "comment": game, "up": up, "down": down}
        for game, (up, down) in tallies.items()
    ]
    order = (data / "counts/steam-expected-order.txt").read_text().split()
    expected["steam", None] = [(game, *tallies[game]) for game in order]
    random.Random(1).shuffle(events)

    worker = any_site.worker()
    any_site.send(events)

    any_site.settles_on(expected)
    assert worker.stop() == 0


def stack_exchange(folder, name):
    if (path := folder / f"{name}.xml").exists():
        return [row.attrib for row in ElementTree.parse(path).getroot()]
    return rows_of(folder / f"{name}.csv.gz")


def test_stack_exchange_votes_give_the_published_scores(site, data):
    events, scores = [], {}
    for folder in (data / "stackexchange").iterdir():
        threads = {}
        for post in stack_exchange(folder, "Posts"):
            if post["PostTypeId"] != "6":  # Moderator nominations have a score but no votes.
                question = post["ParentId"] if post["PostTypeId"] == "2" else post["Id"]
                threads[post["Id"]] = f"{folder.name}/{question}"
                scores[threads[post["Id"]], post["Id"]] = int(post["Score"])
        events += [{"type": "comment", "thread": thread, "comment": post} for post, thread in threads.items()]
        events += [
            {"thread": threads[vote["PostId"]], "comment": vote["PostId"], "vote": side}
            for vote in stack_exchange(folder, "Votes")
            if vote["PostId"] in threads and (side := {"2": 1, "3": -1}.get(vote["VoteTypeId"]))
        ]

    site.send(events)
    site.worker()

    def scores_in(groups):
        return {(thread, post): up - down for (thread, _), rows in groups.items() for post, up, down in rows}

    eventually(lambda: scores_in(site.in_sql()) == scores)
    assert scores_in(site.in_topic()) == scores
