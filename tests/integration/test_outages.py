"""The database or Kafka goes away, or comes back with less, and no vote is lost."""

import os

import pytest

from betarank.stream.assignment import DRAIN_SECONDS
from tests import servers
from tests.integration.operating import HOME, counted, metrics, open_transaction, side_by_side, upvotes
from tests.integration.site import Site, eventually

TABLES = ("betarank_comments", "betarank_groups", "betarank_marks")


def with_own(site, brokers=None, database=None):
    """The site, moved to a server that the case may stop."""
    moved = Site(brokers or site.brokers, site.prefix, site.folder, database or site.database, 2)
    moved.workers = site.workers
    return site.enter_context(moved)


def a_database_that_is_down(site):
    def grown(rounds):
        for _ in range(rounds):
            site.send(event for comment in range(500) for event in upvotes(10, "busy", f"{comment:03}"))
            sent.append(5000)
            eventually(lambda: metrics(worker)["betarank_votes_total"] == sum(sent))
        return metrics(worker)

    server = site.enter_context(servers.Postgres())
    site, sent = with_own(site, database=f"{server.url}/postgres"), [1]
    worker = site.worker()
    site.send(upvotes(1))
    site.settles_on(counted(1))

    server.kill()
    early, late = grown(2), grown(18)
    # A checkpoint in the middle of a round sees a few more distinct tallies.
    assert late["betarank_state_bytes"] == pytest.approx(early["betarank_state_bytes"], abs=1000)
    assert late["process_resident_memory_bytes"] - early["process_resident_memory_bytes"] < 30e6
    busy = [(f"{comment:03}", 200, 0) for comment in range(500)]
    eventually(lambda: site.in_topic()["busy", None] == busy[:100])
    eventually(lambda: worker.get("/readyz")[0] == 503)
    assert "SQL has failed" in worker.get("/readyz")[1]
    assert (worker.get("/livez")[0], worker.get("/threads/t")[0]) == (200, 503)
    assert metrics(worker)["betarank_unstored_seconds"] > 0

    server.start()
    site.settles_on(counted(1) | {("busy", None): busy})
    worker.wait_until_ready()
    assert metrics(worker)["betarank_unstored_seconds"] == 0
    assert "SQL has caught up" in worker.output() and "Traceback" not in worker.output()


def a_database_that_is_down_at_the_start(site):
    server = site.enter_context(servers.Postgres())
    site = with_own(site, database=f"{server.url}/postgres")
    server.stop()
    site.send(upvotes(2))
    worker = site.worker(ready=False)
    eventually(lambda: site.in_topic() == counted(2))
    assert worker.stop() == 0 and "SQL fails, and will catch up later" in worker.output()
    worker = site.worker(ready=False)
    eventually(lambda: "is active" in worker.output())
    server.start()
    site.settles_on(counted(2))


def an_emptied_database(site):
    site.worker()
    site.send(upvotes(2))
    for statement in (
        "drop schema public cascade; create schema public",
        f"truncate {', '.join(TABLES)}, betarank_owner, betarank_format",
        "update betarank_comments set up = 99; delete from betarank_marks",
    ):
        site.settles_on(counted(2))
        eventually(lambda: site.query("select count(*) from betarank_marks") == [(2,)])
        site.query(statement)
    site.settles_on(counted(2))
    assert site.query("select prefix from betarank_owner") == [(site.prefix,)]


def a_database_restored_from_an_old_backup(site):
    def restore():
        site.query("; ".join(f"delete from {name}; insert into {name} table old_{name}" for name in TABLES))

    worker = site.worker()
    site.send([*upvotes(1), *upvotes(1, "idle"), *upvotes(1, "gone"), *upvotes(1, comment="hidden")])
    eventually(lambda: sum(map(len, site.in_sql().values())) == 4)
    site.query("; ".join(f"create table old_{name} as table {name}" for name in TABLES))
    site.send([{"type": "thread", "thread": "gone", "status": "deleted"}, *upvotes(2)])
    site.send([{"type": "comment", "thread": "t", "comment": "hidden", "status": "hidden"}])
    site.settles_on(now := counted(3) | {("idle", None): [("a", 1, 0)]})
    restore()
    site.settles_on(now)
    assert worker.stop() == 0
    restore()
    assert site.in_sql() != now
    site.worker()
    site.settles_on(now)


def kafka_being_down(site):
    [broker] = site.enter_context(servers.kafka_cluster())
    site = with_own(site, brokers=broker.address)
    staying, leaving = site.worker(), site.worker()
    site.send(upvotes(2))
    site.settles_on(counted(2))
    broker.kill()
    leaving.terminate()
    assert leaving.wait(DRAIN_SECONDS) == 0
    eventually(lambda: "Unable connect" in staying.output())
    assert (staying.get("/livez")[0], staying.get("/threads/t")[0]) == (200, 200)
    broker.start()
    site.send(upvotes(1))
    site.settles_on(counted(3))
    assert "Traceback" not in staying.output() + leaving.output()


def a_hanging_transaction(site):
    site.send(upvotes(2))
    site.create_topic("changelog", {"cleanup.policy": "compact"})
    with open_transaction(site, "changelog"):
        worker = site.worker(ready=False)
        eventually(lambda: "A hanging transaction" in worker.output())
        status, reason = worker.get("/readyz")
        assert status == 503 and f"partition {HOME} is recovering" in reason
        assert site.in_topic() == {}
    site.settles_on(counted(2))


def a_sigterm_during_the_start(site):
    """With no compiled kernel on disk, starting takes long."""
    cold = os.environ | {"NUMBA_CACHE_DIR": str(site.folder / "kernels")}
    worker = site.worker(ready=False, env=cold)
    eventually(lambda: "created" in worker.output())
    assert worker.stop() == 0 and "serving" not in worker.output()


outcomes = pytest.fixture(side_by_side, scope="module", name="outcomes")


@pytest.mark.parametrize(
    "case",
    [
        kafka_being_down,
        a_database_that_is_down,
        a_database_that_is_down_at_the_start,
        an_emptied_database,
        a_database_restored_from_an_old_backup,
        a_hanging_transaction,
        a_sigterm_during_the_start,
    ],
)
def test_no_vote_is_lost_through(case, outcomes):
    outcomes[case].result()
