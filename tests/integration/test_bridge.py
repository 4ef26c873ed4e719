"""`betarank bridge` on real Kafka with a worker, through faults. The change records are made here."""

import shutil

from confluent_kafka import TopicPartition

from tests.bridge.records import SETTINGS, Connector, comment, person, post, vote
from tests.integration.bridging import Bridge, publish
from tests.integration.site import eventually


def expire(site, *tables):
    """Delete every record of these change topics, as retention would."""
    places = [TopicPartition(site.topic(f"site.{t}"), n, -1) for t in tables for n in range(site.partitions)]
    for deleted in site.admin.delete_records(places).values():
        deleted.result()


def test_what_it_has_learnt_outlasts_a_kill_its_disk_and_the_change_topics(sqlite_site):
    site, connector = sqlite_site, Connector()
    site.worker()
    bridge = Bridge(site)  # Before any change topic exists.
    bridge.wait_until_ready()
    assert bridge.metric("topic_missing") == 4
    votes = [vote(n, 10) for n in range(5)] + [vote(1, 11), vote(2, 12, -1)]
    publish(site, connector.snapshot(*votes, comment(10, 1), post(1), person(3, banned=True), person(4)))
    site.settles_on({("1", None): [("10", 4, 0)]})
    eventually(lambda: bridge.metric("waiting_events") == 2)

    bridge.crash()
    shutil.rmtree(bridge.data)
    expire(site, "comment_votes", "comments", "posts", "people")
    publish(site, connector.write(comment(11, 1, parent_id=10), vote(7, 10, -1), person(3)))
    publish(site, connector.delete(vote(0, 10)))
    bridge = Bridge(site)
    site.settles_on({("1", None): [("10", 4, 1)], ("1", "10"): [("11", 1, 0)]})
    assert bridge.stop() == 0

    for store in (bridge.data / f"{site.prefix}.bridge").glob("*.*.*"):
        store.write_bytes(store.read_bytes().replace(b"comment/10", b"comment/1O"))
    publish(site, connector.delete(comment(11, 1)) + connector.write(vote(8, 10), comment(12, 2)))
    bridge = Bridge(site)
    site.settles_on({("1", None): [("10", 5, 1)], ("2", None): [("12", 0, 1)]})
    assert "filled anew" in bridge.output()
    assert (bridge.metric("comments"), bridge.metric("waiting_events")) == (3, 0)

    # A snapshot of some rows wins over older changes, and a slow transaction with a lower LSN wins over it.
    publish(
        site, connector.snapshot(vote(8, 10, -1), vote(1, 10), vote(2, 10), vote(4, 10), at_a_signal=True)
    )
    publish(site, connector.write(vote(1, 10, -1)) + connector.delete(post(2)))
    site.settles_on({("1", None): [("10", 3, 3)]})
    eventually(lambda: "takes no row back" in bridge.output())

    later = Bridge(site, data="other")
    later.wait_until_ready()
    publish(site, connector.write(post(2)))
    assert "another bridge has taken over" in bridge.last_words(1)
    site.settles_on({("1", None): [("10", 3, 3)], ("2", None): [("12", 0, 1)]})
    assert not site.rejected()


def test_rows_that_were_deleted_while_connect_was_down_are_taken_back_by_its_next_snapshot(sqlite_site):
    site, connector = sqlite_site, Connector()
    site.worker()
    votes, comments = [vote(n, 10) for n in range(40)], [comment(n, 1) for n in (10, 11, 12)]
    publish(site, connector.snapshot(*comments, *votes[:30], finished=False))
    bridge = Bridge(site)
    site.settles_on({("1", None): [("10", 30, 0), ("11", 0, 0), ("12", 0, 0)]})
    publish(site, connector.snapshot(*comments, *votes[5:35], finished=False))
    publish(site, connector.snapshot(*comments[:2], *votes[10:]) + connector.write(vote(0, 10, -1)))
    site.settles_on({("1", None): [("10", 30, 1), ("11", 0, 0)]})

    publish(site, connector.write(vote(50, 11), vote(51, 11)))
    publish(site, connector.snapshot(*comments[:2], *votes[15:], vote(51, 11)))
    site.settles_on({("1", None): [("10", 25, 0), ("11", 1, 0)]})

    # One that is much smaller is not trusted to be of the whole table, whatever it says.
    publish(site, connector.snapshot(vote(15, 10, -1), *votes[16:20]))
    eventually(lambda: "takes no row back" in bridge.output())
    site.settles_on({("1", None): [("10", 24, 1), ("11", 1, 0)]})


def test_mistakes_stop_it_with_their_cause_and_lose_nothing(sqlite_site):
    site, connector = sqlite_site, Connector("envelope")
    site.worker()
    publish(site, connector.write(comment(10, 1), vote(1, 10), vote(2, 10, 5), vote(3, 10)))
    publish(site, [("comment_votes", b"x", b"no JSON")])
    misspelt = Bridge(site, settings=SETTINGS.replace('"score"', '"points"'))
    assert "names `points`, and the row's columns are: person_id, comment_id, score" in misspelt.last_words(2)

    bridge = Bridge(site)
    site.settles_on({("1", None): [("10", 2, 0)]})
    eventually(lambda: len(site.rejected()) == 2)
    sources = {(headers["betarank.reason"], headers["betarank.topic"]) for _, headers in site.rejected()}
    assert sources == {("bad-change", site.topic("site.comment_votes"))}
    assert "`score` is '5'" in site.command("rejected")
    assert "2 records, first a change topic" in site.command("rejected", "--format", "jsonl")

    # A column is renamed. Its first rows are rejected, and read again once the settings are mended.
    renamed = [("comment_votes", {"person_id": n, "comment_id": 10, "points": 1}) for n in range(100, 160)]
    publish(site, connector.write(*renamed[:3]))
    eventually(lambda: len(site.rejected()) == 5)
    publish(site, connector.write(*renamed[3:]))
    assert "names `score`" in bridge.last_words(2)
    mended = SETTINGS.replace('"score"', '"points"')
    bridge = Bridge(site, settings=mended)
    site.settles_on({("1", None): [("10", 62, 0)]})
    bridge.stop()

    publish(site, connector.write(comment(11, 1)))
    expire(site, "comments")
    assert "unread" in (words := Bridge(site, settings=mended).last_words(1)) and "new snapshot" in words
    publish(site, connector.snapshot(comment(10, 1), comment(11, 1)))
    Bridge(site, "--accept-gap", settings=mended)
    site.settles_on({("1", None): [("10", 62, 0), ("11", 0, 0)]})
