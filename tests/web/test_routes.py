"""URLs, errors, health and metrics."""

import json
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from betarank.events.rejects import Drop
from betarank.stream.status import PartitionStatus
from betarank.web import paging, pool
from tests.store.rows import Row, put, sql
from tests.web.conftest import OPENAPI

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)

IDS = [
    "a/b",
    "/",
    "//a/",
    "..",
    ".",
    "a/../b",
    "%",
    "%2F",
    "%25",
    "a?b=c#d",
    "a+b c",
    " ",
    "{x}",
    "null",
    "007",
    "é😀",
    "\u2028",
]


def test_any_id_works_in_a_url(api, store):
    put(store, [Row("c", thread=name, parent=name) for name in IDS])
    for name in IDS:
        for page in (
            api.get(f"/threads/{quote(name, safe='')}", parent=name),
            api.get(f"/threads/{quote(name, safe='/')}", parent=name),
            api.get("/ranking", thread=name, parent=name),
        ):
            assert (page["thread"], page["parent"], page["total"]) == (name, name, 1)


def test_faults_are_json_with_the_right_status_and_name_their_cause(api, store):
    put(store, [Row("c")])
    for method, target, status, cause in [
        ("GET", "/threads/absent", 404, "'absent'"),
        ("GET", "/threads/t?limit=0", 400, "limit"),
        ("GET", "/threads/t?limit=1001", 400, "1000"),
        ("GET", "/threads/t?limit=ten", 400, "limit"),
        ("GET", "/threads/t?limit=1&limit=2", 400, "twice"),
        ("GET", "/threads/t?limt=1", 400, "limt"),
        ("GET", "/threads/t?depth=11", 400, "depth"),
        ("GET", "/threads/t?method=best", 400, "best"),
        ("GET", "/threads/t?seed=" + "9" * 30, 400, "seed"),
        ("GET", "/threads/t?parent=%00", 400, "parent"),
        ("GET", "/threads/a%1Fb", 400, "thread"),
        ("GET", "/threads/" + "x" * 257, 400, "256"),
        ("GET", "/ranking", 400, "thread"),
        ("GET", "/page/../routes.py", 404, "path"),
        ("POST", "/nowhere", 404, "path"),
        ("POST", "/threads/t", 405, "reads"),
        ("DELETE", "/", 405, "reads"),
    ]:
        response, body = api.request(target, method)
        assert (response.status, response.headers["Content-Type"]) == (status, "application/json"), target
        assert cause in json.loads(body)["message"], target


def test_a_database_fault_is_a_503_that_names_no_path(api, url):
    sql(url, "drop table betarank_marks")
    assert "sqlite" not in api.get("/threads/t", 503)["message"]


def test_slow_requests_hold_up_no_others_and_too_many_are_refused(api, store, monkeypatch):
    put(store, [Row("c")])
    entered, release, arrange = threading.Event(), threading.Event(), paging.arrange

    def held(*arguments):
        entered.set()
        release.wait(30)
        return arrange(*arguments)

    monkeypatch.setattr(paging, "arrange", held)
    monkeypatch.setattr(pool, "WAITING_MAX", 1)
    with ThreadPoolExecutor() as clients:
        slow = clients.submit(api.get, "/threads/t", method="net")
        entered.wait(30)
        assert "waiting" in api.get("/threads/t", 503, method="net")["message"]
        assert api.get("/threads/t")["total"] == 1
        assert api.get("/threads/t", method="hot")["total"] == 1
        assert not slow.done()
        release.set()
        assert slow.result()["method"] == "net"


def test_the_published_description_is_current(api):
    assert json.loads(api.request("/openapi.json")[1]) == OPENAPI
    assert OPENAPI["components"]["schemas"]["Entry"]["required"] == ["comment"]


def test_liveness_follows_the_loop(api):
    assert api.get("/livez")["ok"]
    api.status.beat -= 61
    assert "loop" in api.get("/livez", 503)["reasons"][0]


def test_readiness_waits_for_recovery_and_rides_out_a_short_sql_fault(api):
    assert "group" in api.get("/readyz", 503)["reasons"][0]
    api.status.assigned = True
    api.status.partitions = {0: PartitionStatus("standby"), 3: (partition := PartitionStatus("recovering"))}
    assert api.get("/readyz", 503)["reasons"] == ["partition 3 is recovering"]
    partition.role, partition.sql_failing_since = "active", time.monotonic()
    assert api.get("/readyz")["ok"]
    partition.sql_failing_since -= 10
    assert "SQL" in api.get("/readyz", 503)["reasons"][0]


def test_only_the_first_recovery_keeps_readers_away(api):
    api.status.assigned = api.status.recovered = True
    api.status.partitions[0] = PartitionStatus("recovering")
    api.status.group_failing_since = time.monotonic() - 1000
    assert api.get("/readyz")["ok"]


def test_kafka_fails_for_as_long_as_its_longest_failure(api):
    def failing():
        return float(re.search(rb"^betarank_kafka_failing_seconds (.*)", api.request("/metrics")[1], re.M)[1])

    now = time.monotonic()
    api.status.topics_failing_since = now - 1000
    assert 1000 <= failing() < 2000
    api.status.group_failing_since = now - 2000
    assert 2000 <= failing() < 3000
    api.status.readers_failing = {"one": now, "another": now - 3000}
    assert 3000 <= failing() < 4000


def test_metrics_show_the_status(api):
    api.status.votes, api.status.forwards, api.status.rejects["bad-id"] = 7, 2, 3
    api.status.drops[Drop.VOTER_ERASED], api.status.restarts, api.status.partition_count = 4, 1, 6
    api.status.checkpoint_seconds.observe(0.25)
    api.status.partitions[5] = PartitionStatus(
        "active", 11, unstored_since=time.monotonic() - 1000, state_bytes=64
    )
    families = text_string_to_metric_families(api.request("/metrics")[1].decode())
    found = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert 1000 <= found["betarank_unstored_seconds", "5", "active"] < 2000
    assert found.items() >= {
        (("betarank_votes_total",), 7),
        (("betarank_forwards_total",), 2),
        (("betarank_rejects_total", "bad-id"), 3),
        (("betarank_rejects_total", "bad-json"), 0),
        (("betarank_drops_total", "voter-erased"), 4),
        (("betarank_drops_total", "stale-version"), 0),
        (("betarank_restarts_total",), 1),
        (("betarank_kafka_failing_seconds",), 0),
        (("betarank_partition_active", "4"), 0),
        (("betarank_partition_active", "5"), 1),
        (("betarank_erasure_waiting_seconds", "5", "active"), 0),
        (("betarank_loop_delay_seconds_bucket", "0.1"), 0),
        (("betarank_checkpoint_seconds_sum",), 0.25),
        (("betarank_lag_records", "5", "active"), 11),
        (("betarank_unpublished_seconds", "5", "active"), 0),
        (("betarank_state_bytes", "5", "active"), 64),
    }


def test_the_routes_load_nothing_that_only_a_request_needs(url):
    script = "import sys, betarank.web.routes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"alembic", "mpmath", "psycopg", "scipy.special", "scipy.stats"} & set(loaded)
