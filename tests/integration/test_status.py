"""`betarank status`, on real workers in health and in trouble."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions

from betarank.local.child import LOOPBACK, free_port
from betarank.state.head import Head, Move
from tests.integration.operating import HOME, counted, forge, open_transaction, says, side_by_side, upvotes
from tests.integration.site import PATIENCE_S, eventually
from tests.integration.test_stored_formats import FORMATS, restore

LATE_S = 3
# The command, with less patience than a minute.
IMPATIENT = f"""
import betarank.admin.status.report as report, betarank.cli as cli
report.LATE_SECONDS = {LATE_S}
cli.main()
"""


def run(site, *flags):
    command = [sys.executable, "-P", "-c", IMPATIENT, "status", "--brokers", site.brokers]
    command += ["--prefix", site.prefix, *flags]
    done = subprocess.run(command, capture_output=True, text=True, cwd=site.folder, timeout=PATIENCE_S)
    assert not done.stderr, done.stderr
    return done


def status(site, *flags):
    done = run(site, "--format=json", "--database", site.database, *flags)
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == ((1, False) if report["problems"] else (0, True))
    return report


def all_right(site):
    report = status(site)
    assert not report["problems"]
    return report


def hours_ago(hours):
    return round(1000 * (time.time() - 3600 * hours))


def two_workers_and_then_none(site):
    site.worker(ready=False)
    site.worker()
    versioned = [{"thread": "t", "comment": "a", "voter": "v", "vote": 1, "version": n} for n in (2, 1)]
    site.send([*versioned, b"{", {"type": "erase", "voter": "w", "mode": "retract"}], partition=1 - HOME)
    site.settles_on(counted(1))

    def settled():
        report = all_right(site)
        assert sorted((each["active"], each["standby"]) for each in report["workers"]) == [
            ([0], [1]),
            ([1], [0]),
        ]
        for each in report["workers"]:
            assert report["partitions"][each["active"][0]]["owner"] == each["id"]
            assert report["partitions"][each["standby"][0]]["standbys"] == [each["id"]]
        assert report["total"].pop("store_bytes") > 0
        nothing = {"records": 0, "seconds": 0}
        assert report["total"] == {
            "votes": nothing, "forwarded": nothing, "sql_delay_seconds": 0,
            "comments": 1, "voter_records": 1, "erased_voters": 1,
            "rejects": {"bad-json": 1}, "drops": {"stale-version": 1},
        }  # fmt: skip

    eventually(settled)
    assert [worker.stop() for worker in site.workers] == [0, 0]

    site.admin.create_partitions([NewPartitions(site.topic("votes"), 4)])[site.topic("votes")].result()
    eventually(
        lambda: len(site.admin.list_topics(site.topic("votes")).topics[site.topic("votes")].partitions) == 4
    )
    site.send(upvotes(5), partition=3, timestamp=hours_ago(2))
    site.send(upvotes(2), partition=1)
    report = status(site)
    says("\n".join(report["problems"]), "no worker is running", "partition 1: records have waited in")
    assert [each["votes"]["records"] for each in report["partitions"]] == [0, 7]
    assert 7200 <= report["total"]["votes"]["seconds"] < 7200 + PATIENCE_S

    for deleted in site.admin.delete_records([TopicPartition(site.topic("votes"), 3, 2)]).values():
        deleted.result()
    screen = run(site).stdout
    assert screen.startswith("NOT OK: 3 problems")
    says(screen, "has lost unread records", "5 unread, the oldest for 2 h", "1 bad-json", "not checked")


def sql_that_is_stuck_while_votes_flow(site):
    site.worker()
    site.send(upvotes(1))
    site.settles_on(counted(1))
    time.sleep(2)  # The delay runs from the first change that SQL lacks, and not from the last that it has.
    with psycopg.connect(site.database) as stranger:
        stranger.execute("lock betarank_comments in share mode")
        locked_at = time.time()
        for _ in range(2 * LATE_S + 2):
            site.send(upvotes(1))
            time.sleep(0.5)
        report = status(site)
        assert report["problems"] == [f"partition {HOME}: SQL is over {LATE_S} s behind"]
        assert LATE_S <= report["partitions"][HOME]["sql_delay_seconds"] <= time.time() - locked_at
        assert report["partitions"][1 - HOME]["sql_delay_seconds"] == 0
    eventually(lambda: all_right(site))
    site.workers[0].stop()
    site.query("update betarank_marks set identity = 'another' where partition = 0")
    says(status(site)["problems"][1], "partition 0: the database holds the rankings of other topics")


def old_timestamps_are_no_lag_but_a_hanging_transaction_is(site):
    site.worker()
    producer = site.producer()
    with ThreadPoolExecutor(1) as thread:
        report = thread.submit(eventually, lambda: all_right(site), 30)
        while not report.done():
            producer.produce(site.topic("votes"), json.dumps(*upvotes(1)), "t", timestamp=hours_ago(5))
            producer.flush(PATIENCE_S)
            time.sleep(0.005)
    assert report.result()["total"]["votes"]["seconds"] < LATE_S
    with open_transaction(site, "votes"):
        time.sleep(LATE_S)
        eventually(lambda: says("\n".join(status(site)["problems"]), "behind an open transaction"), 30)
    eventually(lambda: all_right(site))


def many_partitions_fit_one_screen_and_a_half_finished_resize_is_named(site):
    site.partitions, data = 30, site.folder / "betarank-data"
    site.database = f"sqlite:///{data}/{site.prefix}.sqlite"
    worker = site.worker(data=data)
    eventually(lambda: run(site).returncode == 0)
    screen = run(site).stdout
    says(screen, "owns 0-29", "30 with an owner", "up to date, at sqlite:///betarank-data/")
    assert screen.startswith("OK\n") and len(screen.splitlines()) <= 24
    worker.stop()
    head = Head.load(site.changelog()[HOME, b"head"])
    head.moving, head.republish_from = Move(60), ""
    forge(site, "changelog", b"head", head.dump())
    says(run(site).stdout, "`betarank resize 60` again", f"partition {HOME}: publishing all rankings again")


def what_is_down_is_named_and_the_rest_is_shown(site):
    report = status(site)
    says("\n".join(report["problems"]), "changelog does not exist", "holds no rankings")
    site.create_topic("changelog")
    site.send(upvotes(3))
    with socket.create_server((LOOPBACK, 0)) as silent:
        frozen = f"postgresql://user:s3cret@{LOOPBACK}:{silent.getsockname()[1]}/db?connect_timeout=600"
        report = status(site, "--database", frozen)
    says(
        "\n".join(report["problems"]), "cannot see SQL: no answer", "partitions 0-1: no worker has committed"
    )
    assert report["total"]["votes"]["records"] == 3 and "s3cret" not in str(report)
    screen = run(site, "--brokers", f"{LOOPBACK}:{free_port()}").stdout
    says(screen, "NOT OK: 1 problem\n", "cannot reach Kafka", "Workers     unknown")


def the_first_stored_format_and_a_member_that_owns_nothing(site):
    restore(site, FORMATS / "1")
    with closing(Consumer(site.client | {"group.id": site.prefix, "enable.auto.commit": False})) as stranger:
        stranger.subscribe([site.topic("changelog")])
        eventually(lambda: bool(stranger.poll(0.1) or stranger.assignment()))
        report = status(site)
    says("\n".join(report["problems"]), "partitions 0-1: no worker is the owner", "created again")
    assert report["background"] == ["partitions 0-1: stored format 1 is not yet converted"]
    assert report["total"]["comments"] is None and report["total"]["sql_delay_seconds"] == 0


CASES = [
    two_workers_and_then_none,
    sql_that_is_stuck_while_votes_flow,
    old_timestamps_are_no_lag_but_a_hanging_transaction_is,
    many_partitions_fit_one_screen_and_a_half_finished_resize_is_named,
    what_is_down_is_named_and_the_rest_is_shown,
    the_first_stored_format_and_a_member_that_owns_nothing,
]

outcomes = pytest.fixture(side_by_side, scope="module", name="outcomes")


@pytest.mark.parametrize("case", CASES)
def test_status(case, outcomes):
    outcomes[case].result()
