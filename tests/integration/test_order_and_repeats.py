"""Erasures keep their place among other partitions' events, and a copied topic counts no vote twice."""

import shutil
import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer

from tests import servers
from tests.integration.operating import HOME, counted, metrics, side_by_side, stop_message, upvotes
from tests.integration.site import PATIENCE_S, eventually
from tests.integration.test_mistakes import refusal, running, says
from tests.integration.test_outages import with_own

THREADS = [f"t{number}" for number in range(100)]
COMPACTED = {"cleanup.policy": "compact"}


def votes_of(voter, vote=1, comment="a"):
    return [{"thread": thread, "comment": comment, "voter": voter, "vote": vote} for thread in THREADS]


def closings():
    return [{"type": "thread", "thread": thread, "status": "closed"} for thread in THREADS]


def erasure(mode):
    return [{"type": "erase", "voter": "u", "mode": mode}]


def backlog_ends_in(site, steps, ranking):
    """Every other thread's votes are forwarded. Filler makes each partition in turn the slower one."""
    for number, step in enumerate(steps):
        partition = {"partition": number % 2} if len(step) == 1 else {}
        site.send(upvotes(20_000, "filler"), partition=number % 2)
        if "vote" in step[0] and len(steps) == 2:
            site.send(step[::2], partition=0)
            step = step[1::2]
        site.send(step, **partition)
        time.sleep(0.01)
    worker = site.worker()
    expected = {(thread, None): ranking for thread in THREADS}
    site.settles_on(expected | {("filler", None): [("a", 20_000 * len(steps), 0)]})
    eventually(lambda: metrics(worker)["betarank_state_voter_records"] == 0)
    site.settles_on(expected | {("filler", None): [("a", 20_000 * len(steps), 0)]})


def a_retraction_before_closings(site):
    backlog_ends_in(site, [votes_of("u"), erasure("retract"), closings()], [("a", 0, 0)])


def a_retraction_after_closings(site):
    backlog_ends_in(site, [votes_of("u"), closings(), erasure("retract")], [("a", 1, 0)])


def an_anonymisation_after_votes(site):
    backlog_ends_in(site, [votes_of("u"), erasure("anonymise")], [("a", 1, 0)])


def an_anonymisation_before_changes_of_mind(site):
    steps = [votes_of("u"), erasure("anonymise"), votes_of("u", -1), votes_of("u", 0)]
    backlog_ends_in(site, steps, [("a", 1, 0)])


def recreate(site, roles, *, restamp=False, config=None):
    """Put a copy in each topic's place, as on a new cluster. It has another id and no markers."""
    for role in roles:
        records, producer = site.records(role), Producer(site.client | {"enable.idempotence": True})
        site.delete_topic(role)
        site.create_topic(role, COMPACTED if role in ("changelog", "rankings") else config)
        for record in records:
            timestamp = 0 if restamp else record.timestamp()[1]
            fields = {"partition": record.partition(), "timestamp": timestamp}
            producer.produce(site.topic(role), record.value(), record.key(), **fields)
        assert not producer.flush(PATIENCE_S)


def stopped_with_unread_votes(site):
    """Three votes are counted and four are not, on either partition. Returns a time between the two."""
    assert running(site).stop() == 0
    between = datetime.now(UTC).isoformat()
    time.sleep(0.01)
    site.send(upvotes(2), partition=HOME)
    site.send(upvotes(2), partition=1 - HOME)
    return between


def a_copy_of_all_topics(site):
    stopped_with_unread_votes(site)
    recreate(site, ["votes", "forwarded", "changelog", "rankings"])
    says(refusal(site), "deleted and created again", "--accept-gap")
    site.worker("--accept-gap")
    site.send(upvotes(1), partition=1 - HOME)
    site.settles_on(counted(8))


def a_copy_that_arrives_after_the_worker(site):
    stopped_with_unread_votes(site)
    records = site.records("votes")
    site.delete_topic("votes")
    assert site.worker("--accept-gap").stop() == 0
    site.worker()
    for record in records:
        site.send([record.value()], partition=record.partition(), timestamp=record.timestamp()[1])
    site.send(upvotes(1))
    site.settles_on(counted(8))


def a_copy_with_new_timestamps(site):
    stopped_with_unread_votes(site)
    site.worker()
    site.settles_on(counted(7))
    assert site.workers[-1].stop() == 0
    recreate(site, ["votes", "forwarded", "changelog"], restamp=True)
    time.sleep(0.01)
    copied = datetime.now(UTC).isoformat()
    time.sleep(0.01)
    site.send(upvotes(3), partition=1 - HOME)
    says(refusal(site, "--accept-gap"), "may have got new timestamps", "--resume-from")
    site.worker("--accept-gap", "--resume-from", copied)
    site.settles_on(counted(10))


def a_copy_in_a_topic_with_the_brokers_timestamps(site):
    assert running(site).stop() == 0
    recreate(site, ["votes"], config={"message.timestamp.type": "LogAppendTime"})
    says(refusal(site, "--accept-gap"), "may have got new timestamps", "--resume-from")
    site.worker("--accept-gap", "--resume-from", "end")
    site.send(upvotes(1))
    site.settles_on(counted(4))


def a_votes_topic_that_is_cut_back_and_grows_past_our_position(site):
    """The broker loses the end of one partition's log, as in a power cut."""
    [broker] = site.enter_context(servers.kafka_cluster())
    site = with_own(site, brokers=broker.address)
    running(site, "--session-timeout=60")
    log, saved = broker.data / "topics" / f"{site.topic('votes')}-{HOME}", site.folder / "saved"
    shutil.copytree(log, saved, ignore=shutil.ignore_patterns("*index"))
    site.send(upvotes(3), partition=HOME)
    site.settles_on(counted(6))
    with (worker := site.workers[-1]).paused():
        broker.stop()
        shutil.rmtree(log)
        saved.rename(log)
        broker.start()
        site.send(upvotes(10), partition=HOME)
    says(stop_message(worker), "was cut back from offset 5 to 2", "--accept-gap")
    site.worker("--accept-gap")
    site.settles_on(counted(16))


outcomes = pytest.fixture(side_by_side, scope="module", name="outcomes")


@pytest.mark.parametrize(
    "case",
    [
        a_votes_topic_that_is_cut_back_and_grows_past_our_position,
        a_copy_with_new_timestamps,
        a_copy_that_arrives_after_the_worker,
        a_copy_of_all_topics,
        a_copy_in_a_topic_with_the_brokers_timestamps,
        a_retraction_before_closings,
        a_retraction_after_closings,
        an_anonymisation_after_votes,
        an_anonymisation_before_changes_of_mind,
    ],
)
def test_each_vote_counts_once_and_in_order_with(case, outcomes):
    outcomes[case].result()
