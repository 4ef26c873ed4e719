"""The order in which `send` writes, and finishing a send that was cut, against real Kafka."""

import json
import random
import re
import signal
import sqlite3
from collections import Counter
from contextlib import closing as closed_after

import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import OffsetSpec

from betarank.local.child import Child
from tests.admin.test_routing import closing, erasure, vote
from tests.cli.running import betarank
from tests.integration.site import BETARANK, PATIENCE_S, eventually
from tests.reference_threads import Model, random_events


@pytest.fixture
def site(sqlite_site):
    sqlite_site.create_topic("votes")
    return sqlite_site


def flags(site):
    return ["--brokers", site.brokers, "--prefix", site.prefix]


def file_of(site, events):
    (path := site.folder / "events.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return path


def token_in(text):
    return re.findall(r"--resume (\S+)", text)[-1]


def count(site):
    ends = {TopicPartition(site.topic("votes"), n): OffsetSpec.latest() for n in range(site.partitions)}

    def ask():
        answers = site.admin.list_offsets(ends).values()
        assert not any(end.exception() for end in answers)  # A new topic has no leaders for a moment.
        return answers

    return sum(end.result().offset for end in eventually(ask))


def assert_holds_exactly(site, events):
    held = Counter(frozenset(json.loads(record.value()).items()) for record in site.records("votes"))
    wanted = Counter(frozenset(event.items()) for event in events)
    assert ((held - wanted).total(), (wanted - held).total()) == (0, 0)


def slow_events():
    """Anonymous votes, in so many steps that there is time to cut the send."""
    votes = [vote(f"t{n % 7}", None) for n in range(20)]
    return [event for n in range(400) for event in (*votes, erasure(f"u{n}"), closing(f"old{n}"))]


def under_way(site, *arguments):
    before = count(site)
    command = [BETARANK, "send", *arguments, *flags(site), "--log-level=error"]
    # A shell's background jobs, these tests perhaps among them, inherit an ignored SIGINT.
    sender = Child(
        command, site.folder / "log", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    site.callback(sender.end, signal.SIGKILL)
    eventually(lambda: count(site) > before + 50)
    return sender


@pytest.mark.parametrize("clock", ["CreateTime", "LogAppendTime"])
def test_timestamps_keep_the_order_around_an_erasure(site, clock):
    site.alter_topic("votes", {"message.timestamp.type": clock})
    rounds = [
        [vote(f"a{n}", f"u{n}"), erasure(f"u{n}"), vote(f"b{n}", f"u{n}"), erasure(f"v{n}"), closing(f"a{n}")]
        for n in range(30)
    ]
    events = [event for events in rounds for event in events]
    assert betarank("send", file_of(site, events), *flags(site)).exit_code == 0
    assert betarank("erase", "u0", "--mode=anonymise", *flags(site)).exit_code == 0
    events.append(erasure("u0", "anonymise"))
    records = sorted(site.records("votes"), key=lambda record: events.index(json.loads(record.value())))
    assert [json.loads(record.value()) for record in records] == events
    times = [record.timestamp()[1] for record in records]
    for at, event in enumerate(events[:-1]):
        if "mode" in event:
            assert max(times[:at]) <= times[at] <= min(times[at + 1 :]) - 2
    assert (records[1].key(), records[1].partition()) == (None, records[-1].partition())


def test_a_worker_gets_the_result_of_the_files_order_from_a_backlog(site):
    events = list(random_events(random.Random(1), 3000, threads=40, voters=60, erasing=0.02))
    assert betarank("send", file_of(site, events), *flags(site)).exit_code == 0
    site.worker()
    site.settles_on(Model(events).groups())


def test_a_send_that_is_cut_again_and_again_is_finished_with_no_event_twice(site):
    events, others, resume = slow_events(), [vote("t1", None)] * 5, []
    path = file_of(site, events)
    for how in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        site.send(others, headers={"betarank.send": "7" * 9})
        sender = under_way(site, path, *resume)
        assert sender.end(how) == (130 if how == signal.SIGINT else -how)
        resume = ["--resume", token_in(sender.output().splitlines()[-1])]
    assert re.fullmatch(
        r"Sent [1-9][\d,]* events to \S+, after the [1-9][\d,]* that it had.\n",
        betarank("send", path, *resume, *flags(site)).stdout,
    )
    assert betarank("send", path, *resume, *flags(site)).stdout.startswith("Sent 0 events")
    assert_holds_exactly(site, events + 3 * others)


def test_late_writes_of_the_first_try_are_not_appended(site):
    path = file_of(site, events := slow_events())
    first = under_way(site, path)
    first.send_signal(signal.SIGSTOP)
    second = betarank("send", path, "--resume", token_in(first.output()), *flags(site))
    first.send_signal(signal.SIGCONT)
    assert (second.exit_code, first.wait(PATIENCE_S)) == (0, 1)
    assert_holds_exactly(site, events)


def test_a_send_that_kafka_refuses_says_how_to_finish_it(site):
    """Kafka refuses the first full batch, and would take the small one that follows."""
    path = site.folder / f"{'t' * 250}.csv"
    path.write_text("comment,vote\n" + "".join(f"c{n},1\n" for n in range(1600)))
    site.alter_topic("votes", {"max.message.bytes": 20_000})
    failed = betarank("send", path, *flags(site))
    assert failed.exit_code == 1 and "nothing counted twice" in failed.stderr.splitlines()[-1]
    site.alter_topic("votes", {"max.message.bytes": 2**20})
    resume = ["--resume", token_in(failed.stderr)]
    eventually(lambda: betarank("send", path, *resume, *flags(site)).exit_code == 0, patience_s=10)
    assert_holds_exactly(site, [vote(path.stem, None) | {"comment": f"c{n}"} for n in range(1600)])


def test_a_send_is_not_resumed_on_other_terms(site):
    (path := site.folder / "t.csv").write_text(text := "comment,vote\na,1\nb,1\n")
    token = token_in(betarank("send", path, *flags(site)).stderr)

    def refusal(*more, token=token):
        before, result = count(site), betarank("send", path, *flags(site), "--resume", token, *more)
        assert result.exit_code and count(site) == before
        return result.stderr

    assert "copy all of it" in refusal(token=token[:-2])
    for thread in "uvw":  # Some of these have the partition of "t", and some have another.
        assert "give the same --columns, --thread" in refusal("--thread", thread)
    path.write_text(f"{text}c,1\n")
    assert "the file differs" in refusal()
    path.write_text(text)
    assert "does not exist" in refusal("--prefix", other := f"{site.prefix}-other")
    assert betarank("send", path, *flags(site), "--prefix", other, "--partitions=4").exit_code == 0
    assert "another topic" in refusal("--prefix", other)
    everything = [TopicPartition(site.topic("votes"), n, OFFSET_END) for n in range(site.partitions)]
    for deleted in site.admin.delete_records(everything).values():
        deleted.result()
    assert "to retention" in refusal()


def in_the_sites_table(site, sql, rows=((),)):
    with closed_after(sqlite3.connect(site.folder / "site.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS votes(thread, comment, vote, voter, version)")
        database.executemany(sql, rows)


def send_query(site, sql, *more):
    return betarank("send", f"sqlite:///{site.folder}/site.db", "--query", sql, *flags(site), *more)


def test_nothing_is_sent_from_a_query_whose_last_row_is_bad(site):
    rows = [("t", "a", 1)] * 25_000 + [("t", "a", 2)]
    in_the_sites_table(site, "INSERT INTO votes VALUES (?, ?, ?, NULL, NULL)", rows)
    result = send_query(site, "SELECT * FROM votes")
    assert (result.exit_code, "row 25001" in result.stderr, count(site)) == (2, True, 0)
    assert "give --thread" in send_query(site, "SELECT comment, vote FROM votes").stderr


def test_a_query_with_force_repairs_votes_and_parents(site):
    site.send([vote("t", "u") | {"comment": "a", "vote": -1, "version": 10**15}])
    site.send([{"type": "comment", "thread": "t", "comment": "a", "parent": "wrong", "version": 10**15}])
    in_the_sites_table(site, "INSERT INTO votes VALUES ('t', 'a', 1, 'u', 5)")
    assert send_query(site, "SELECT *, NULL AS parent, true AS force FROM votes").exit_code == 0
    site.worker()
    site.settles_on({("t", None): [("a", 1, 0)]})


def test_a_query_is_resumed_with_no_vote_twice_however_its_rows_change(site):
    """A send of the first rows leaves in the topic what a cut would."""
    rows = [(f"t{n % 7}", f"c{n % 3}", 1, *((f"u{n}", n) if n % 2 else (None, None))) for n in range(300)]
    in_the_sites_table(site, "INSERT INTO votes VALUES (?, ?, ?, ?, ?)", rows)
    resume = "--resume", token_in(send_query(site, "SELECT * FROM votes LIMIT 100").stderr)
    assert "Sent 50 events" in send_query(site, "SELECT * FROM votes LIMIT 150", *resume).stdout

    in_the_sites_table(site, "UPDATE votes SET vote = -1, version = 999 WHERE voter = 'u1'")
    for _ in range(2):
        assert send_query(site, "SELECT * FROM votes ORDER BY rowid DESC", *resume).exit_code == 0
    rows[1] = (*rows[1][:2], -1, "u1", 999)
    events = [dict(zip(("thread", "comment", "vote", "voter", "version"), row, strict=True)) for row in rows]
    held = [json.loads(record.value()) for record in site.records("votes")]
    assert Model(held).groups() == Model(events).groups()

    before = count(site)
    in_the_sites_table(site, "UPDATE votes SET vote = -1 WHERE rowid = 1")
    assert "no longer gives: 1, such as" in send_query(site, "SELECT * FROM votes", *resume).stderr
    assert "the file differs" in betarank("send", file_of(site, events), *resume, *flags(site)).stderr
    assert count(site) == before
