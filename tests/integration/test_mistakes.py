"""Operators' mistakes: the worker stops with the cause and the way out, and that way works."""

import json
import socket

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic

from betarank.state.checksums import seal_json
from tests.integration.operating import (
    HOME,
    counted,
    forge,
    refusal,
    says,
    side_by_side,
    stop_message,
    upvotes,
)
from tests.integration.site import Site, eventually


def running(site, *flags):
    """A worker that has counted three votes, one of them forwarded."""
    worker = site.worker(*flags, ready=False)
    eventually(lambda: "assigned partitions" in worker.output())
    site.send(upvotes(2), partition=HOME)
    site.send(upvotes(1), partition=1 - HOME)
    site.settles_on(counted(3))
    return worker


def empty_database(site):
    site.query("drop schema public cascade; create schema public")


def expire(site, role):
    """As retention would."""
    ends = [TopicPartition(site.topic(role), number, -1) for number in range(site.partitions)]
    for deleted in site.admin.delete_records(ends).values():
        deleted.result()


def votes_lost_to_retention(site):
    worker = running(site, "--session-timeout=30")
    with worker.paused():
        for _ in range(5):  # A fetch under way can still bring the first.
            site.send(upvotes(1, "lost"), partition=HOME)
        expire(site, "votes")
    site.send(upvotes(1), partition=HOME)
    for message in (stop_message(worker), refusal(site)):
        says(
            message, f"{site.topic('votes')}[{HOME}] has lost offsets", " to 6 ", "--accept-gap", "send again"
        )
    site.send([{"type": "thread", "thread": "lost", "status": "deleted"}])
    worker = site.worker("--accept-gap")
    site.settles_on(counted(4))
    assert worker.stop() == 0 and "going on from offset 7" in worker.output()
    site.worker()
    site.send(upvotes(1))
    site.settles_on(counted(5))


def a_votes_topic_that_was_cut_back(site):
    """No request cuts a topic's end off, so this moves the stored position past it."""
    assert running(site).stop() == 0
    head = json.loads(site.changelog()[HOME, b"head"])
    del head["checksum"]
    head["position"]["votes"][str(HOME)]["offset"] = 50
    forge(site, "changelog", "head", seal_json(json.dumps(head).encode()))
    says(refusal(site), "was cut back from offset 50 to 2", "--accept-gap")
    site.worker("--accept-gap")
    site.send(upvotes(1))
    site.settles_on(counted(4))


def a_recreated_votes_topic(site):
    worker = running(site)
    with worker.paused():
        site.delete_topic("votes")
        site.send(upvotes(4), partition=HOME)  # More than before, so that the old offset exists again.
    says(stop_message(worker), site.topic("votes"), "was deleted")
    says(refusal(site), site.topic("votes"), "deleted and created again", "--accept-gap")
    site.worker("--accept-gap")
    site.settles_on(counted(7))


def a_deleted_forwarded_topic(site):
    worker = running(site)
    site.delete_topic("forwarded")
    says(stop_message(worker), site.topic("forwarded"), "was deleted")
    says(refusal(site), site.topic("forwarded"), "deleted and created again", "--accept-gap")
    site.worker("--accept-gap")
    site.send(upvotes(1), partition=1 - HOME)
    site.settles_on(counted(4))


def a_recreated_rankings_topic(site):
    worker = running(site)
    site.delete_topic("rankings")
    says(stop_message(worker), site.topic("rankings"), "was deleted")
    site.worker()
    site.settles_on(counted(3))


def a_deleted_changelog(site):
    worker = running(site)
    site.delete_topic("changelog")
    says(stop_message(worker), site.topic("changelog"), "was deleted")
    says(refusal(site, "--accept-gap"), "tallies were deleted", "betarank restore")
    site.delete_topic("rankings")  # Counting anew would meet the forwarded vote twice.
    empty_database(site)
    says(refusal(site, "--accept-gap"), site.topic("forwarded"), "twice", "betarank restore")


def another_partition_count_and_another_prefix(site):
    assert running(site).stop() == 0
    says(refusal(site, "--partitions=3"), "has 2 partitions, not 3", "--partitions", "betarank resize")

    (folder := site.folder / "new").mkdir()
    new = site.enter_context(Site(site.brokers, f"{site.prefix}-new", folder, site.database, partitions=3))
    says(refusal(new), f"prefix '{site.prefix}', not '{new.prefix}'", "a database of its own")
    empty_database(site)
    new.send(json.loads(record.value()) for record in site.records("votes"))
    new.worker()
    new.settles_on(counted(3))


def a_compacted_votes_topic_and_a_changelog_that_deletes(site):
    worker = running(site)
    site.alter_topic("votes", {"cleanup.policy": "compact"})
    for message in (stop_message(worker), refusal(site)):
        says(message, f"{site.topic('votes')} has cleanup.policy=compact", "set cleanup.policy=delete")
    site.alter_topic("votes", {"cleanup.policy": "delete"})
    worker = site.worker()
    site.send(upvotes(1))
    site.settles_on(counted(4))

    site.alter_topic("changelog", {"cleanup.policy": "compact,delete"})
    for message in (stop_message(worker), refusal(site)):
        says(message, site.topic("changelog"), "delete stored tallies", "set cleanup.policy=compact.")
    expire(site, "changelog")
    site.alter_topic("changelog", {"cleanup.policy": "compact"})
    says(refusal(site, "--accept-gap"), site.topic("changelog"), "has lost records", "betarank restore")


def a_newer_stored_format(site):
    assert running(site).stop() == 0
    site.query("update betarank_format set version_num = '9999'")
    says(refusal(site), "stored format 9999", "Upgrade betarank", "empty database")
    empty_database(site)
    site.worker()
    site.settles_on(counted(3))

    site.workers[-1].stop()
    forge(site, "changelog", "head", '{"format": 9999}')
    says(refusal(site), "stored format 9999", "upgrade betarank")


def a_database_of_other_topics(site):
    worker = running(site)
    site.query("update betarank_marks set checkpoint = checkpoint + 1000000")
    for message in (stop_message(worker), refusal(site)):
        says(message, "the database is at checkpoint 1000", "empty database")
    last = json.loads(site.changelog()[0, b"head"])
    site.query(f"update betarank_marks set checkpoint = {last['checkpoint'] + 1} where partition = 0")
    for _ in range(2):  # Starting again must not overtake the mark.
        says(refusal(site), "the database is at checkpoint")
    site.query("update betarank_marks set identity = 'other'")
    says(refusal(site), "of other topics", "empty database")


def a_database_that_changes_hands(site):
    """Another prefix's backup is restored under a running worker."""
    worker = running(site)
    site.query("update betarank_owner set prefix = 'other'; delete from betarank_marks")
    says(stop_message(worker), "prefix 'other'", "a database of its own")
    assert site.query("select count(*) from betarank_marks") == [(0,)]


def another_method_or_prior(site):
    def ranked(*order):
        return {(thread, None): [(comment, *tallies[comment]) for comment in order] for thread in "tuvw"}

    tallies = {"new": (1, 0), "long": (70, 30), "good": (12, 3)}
    worker = site.worker()
    site.send(
        {"type": "counts", "thread": thread, "comment": comment, "up": up, "down": down}
        for thread in "tuvw"
        for comment, (up, down) in tallies.items()
    )
    site.settles_on(ranked("good", "new", "long"))
    assert worker.stop() == 0
    for change in ("--method=net", "--prior=5,5"):
        says(refusal(site, change), "--method pairwise --prior 1,1", "--rerank")
    worker = site.worker("--prior=5,5", "--rerank")
    site.settles_on(ranked("good", "long", "new"))
    assert worker.stop() == 0
    site.worker("--method=net", "--rerank")
    site.settles_on(ranked("long", "good", "new"))
    assert {ranking["method"] for ranking in site.rankings().values()} == {"net"}


def a_deleted_consumer_group(site):
    def offsets():
        asked = site.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(site.prefix)])
        return {(at.topic, at.partition): at.offset for at in asked[site.prefix].result().topic_partitions}

    worker = running(site)
    eventually(lambda: offsets() == {(site.topic("votes"), HOME): 2, (site.topic("votes"), 1 - HOME): 1})
    assert worker.stop() == 0
    site.admin.delete_consumer_groups([site.prefix])[site.prefix].result()
    assert offsets() == {}
    site.worker()
    site.send(upvotes(1))
    site.settles_on(counted(4))


def ready_made_topics_that_do_not_fit(site):
    site.create_topic("rankings")  # As a consumer would have the broker create it.
    says(refusal(site), site.topic("rankings"), "set cleanup.policy=compact")
    site.alter_topic("rankings", {"cleanup.policy": "compact", "max.message.bytes": 100_000})
    says(refusal(site), site.topic("rankings"), "max.message.bytes=1048588")
    site.alter_topic("rankings", {"max.message.bytes": 1_048_588})
    site.delete_topic("votes")
    site.admin.create_topics([NewTopic(site.topic("votes"), 1)])[site.topic("votes")].result()
    says(refusal(site), f"{site.topic('votes')} has 1 partitions", "raise its count to 2")
    site.set_partitions("votes", 2)
    running(site)


def a_second_worker_on_sqlite_and_a_busy_port(site):
    site.database = f"sqlite:///{site.folder / 'one.sqlite'}"
    with socket.create_server(("127.0.0.1", 0)) as other:
        busy = f"127.0.0.1:{other.getsockname()[1]}"
        says(refusal(site, "--http", busy), f"cannot listen on {busy}", "--http")
    running(site)
    says(refusal(site), "another worker", "PostgreSQL")
    site.send(upvotes(1))
    site.settles_on(counted(4))


def more_replicas_than_brokers(site):
    """Without the flag, the topics get the settings that docs/operating.md lists."""

    def config(role, *keys):
        topic = ConfigResource("topic", site.topic(role))
        found = site.admin.describe_configs([topic])[topic].result()
        return [found[key].value for key in ("cleanup.policy", *keys)]

    says(refusal(site, "--replicas=99"), f"cannot create {site.prefix}.", "--replicas")
    site.worker()
    day = 86_400_000
    assert config("votes") == ["delete"]
    for role in ("forwarded", "rejected"):
        assert config(role, "retention.ms", "segment.ms") == ["delete", str(7 * day), str(day)]
    for role in ("changelog", "rankings"):
        assert config(role, "max.compaction.lag.ms", "delete.retention.ms") == ["compact", str(day), str(day)]
    cluster = site.admin.list_topics(timeout=30)
    ours = [topic for name, topic in cluster.topics.items() if name.startswith(site.prefix)]
    copies = [[len(partition.replicas) for partition in topic.partitions.values()] for topic in ours]
    assert copies == [[min(3, len(cluster.brokers))] * 2] * 5


outcomes = pytest.fixture(side_by_side, scope="module", name="outcomes")


@pytest.mark.parametrize(
    "case",
    [
        a_compacted_votes_topic_and_a_changelog_that_deletes,
        another_partition_count_and_another_prefix,
        votes_lost_to_retention,
        another_method_or_prior,
        a_deleted_changelog,
        a_deleted_forwarded_topic,
        a_recreated_votes_topic,
        a_votes_topic_that_was_cut_back,
        a_recreated_rankings_topic,
        a_newer_stored_format,
        a_database_of_other_topics,
        a_database_that_changes_hands,
        a_deleted_consumer_group,
        ready_made_topics_that_do_not_fit,
        a_second_worker_on_sqlite_and_a_busy_port,
        more_replicas_than_brokers,
    ],
)
def test_no_vote_is_miscounted_after(case, outcomes):
    outcomes[case].result()
