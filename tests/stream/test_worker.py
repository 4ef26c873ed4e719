"""Real workers: their group, their start, their log and what they tell of themselves."""

import os
import re
import resource
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event

import psutil
import pytest

from betarank.local.child import LOOPBACK
from betarank.web.metrics import serve_registry
from tests.brokers import ClusterNode, Quorum
from tests.integration.operating import (
    counted,
    metrics,
    open_transaction,
    side_by_side,
    stop_message,
    upvotes,
)
from tests.integration.site import Site, eventually
from tests.manual import ROOT
from tests.ports import claim_port
from tests.stream.complaints import complaints
from tests.stream.relay import Relay
from tests.stream.variables import faust_variables


def active(*workers):
    return [metrics(worker)["betarank_partition_active"] for worker in workers]


def moved(site, broker, partitions=2):
    """The site, on a broker of the case's own."""
    other = Site(broker.address, site.prefix, site.folder, site.database, partitions)
    other.workers = site.workers
    return site.enter_context(other)


def started(site, port, properties, quorum=None):
    broker = ClusterNode(port, site.folder / "kafka", properties, quorum=quorum)
    site.callback(broker.kill)
    broker.start()
    return broker


@contextmanager
def steady_votes(site, threads):
    """Afterwards, each vote must count once."""

    def send():
        rounds, producer = 0, site.producer()
        while not done.wait(0.02):
            rounds += 1
            producer.poll(0)
            for thread in threads:
                producer.produce(
                    site.topic("votes"), f'{{"thread":"{thread}","comment":"a","vote":1}}', thread
                )
        assert not producer.flush(60)
        return rounds

    done = Event()
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(send)
        try:
            yield
        finally:
            done.set()
    site.settles_on({(thread, None): [("a", sent.result(), 0)] for thread in threads})


def a_new_cluster_with_workers_that_come_and_go(site):
    broker = started(site, claim_port(), {"group.max.size": 3, "group.max.session.timeout.ms": 60_000})
    site = moved(site, broker, partitions=4)
    first = site.worker()
    with steady_votes(site, "abcdefgh"):
        second, third = site.worker(), site.worker()
        eventually(lambda: sorted(active(first, second, third)) == [1, 1, 2])
        surplus, impatient = site.worker(ready=False), site.worker("--session-timeout=61", ready=False)
        eventually(lambda: "joining the consumer group again" in surplus.output())
        assert first.stop() == 0
        assert "group.max.session.timeout.ms" in stop_message(impatient)
        eventually(lambda: sorted(active(second, third, surplus)) == [1, 1, 2])
        surplus.terminate()
        assert third.stop() == surplus.wait() == 0
    assert second.stop() == 0
    assert not complaints(first, second, third)


def a_worker_out_of_its_group_and_a_broker_that_moves(site):
    port, quorum = claim_port(), Quorum()
    relay = site.enter_context(Relay(port))
    broker = started(site, port, {"advertised.listeners": f"PLAINTEXT://{relay.address}"}, quorum)
    site = moved(site, broker)
    outcast = site.worker("--session-timeout=3")
    [member] = site.admin.describe_consumer_groups([site.prefix])[site.prefix].result().members
    relay.refused = member.member_id.encode()
    eventually(lambda: metrics(outcast)["betarank_kafka_failing_seconds"] > 3)
    owner = site.worker()
    with steady_votes(site, "abcd"):
        eventually(lambda: active(outcast, owner) == [0, 2])
        time.sleep(3)  # Three times as long as a fenced partition waits before it starts again.
    assert outcast.output().count("is active") == owner.output().count("is active") == 2
    relay.refused = None
    eventually(lambda: active(outcast, owner) == [1, 1])
    eventually(lambda: metrics(outcast)["betarank_kafka_failing_seconds"] == 0)

    before, workers = site.in_sql(), (outcast, owner)
    site.send(upvotes(1))
    broker.kill()
    relay.server_close()
    eventually(lambda: all(metrics(worker)["betarank_kafka_failing_seconds"] > 6 for worker in workers))
    assert {worker.get(path)[0] for worker in workers for path in ("/livez", "/readyz", "/threads/a")} == {
        200
    }
    relay = site.enter_context(Relay(port))
    broker = started(site, port, {"advertised.listeners": f"PLAINTEXT://{relay.address}"}, quorum)
    site = moved(site, broker)
    site.send(upvotes(1))
    site.settles_on(before | counted(2))
    eventually(lambda: not any(metrics(worker)["betarank_kafka_failing_seconds"] for worker in workers))
    eventually(lambda: active(*workers) == [1, 1])
    assert outcast.stop() == 0
    eventually(lambda: active(owner) == [2])
    assert "Traceback" not in outcast.output() + owner.output()


def stray_variables(site):
    strays = faust_variables() | {"PROMETHEUS_MULTIPROC_DIR": str(site.folder / "missing")}
    worker = site.worker(env=os.environ | strays)
    site.send(upvotes(1))
    site.settles_on(counted(1))
    assert site.admin.describe_consumer_groups([site.prefix])[site.prefix].result().members
    assert worker.stop() == 0 and not complaints(worker)


def the_wrong_prior_behind_unfinished_transactions(site):
    worker = site.worker()
    site.send(upvotes(1))
    site.settles_on(counted(1))
    assert worker.stop() == 0
    for _ in range(3):
        with open_transaction(site, "changelog"):
            pass
    with open_transaction(site, "changelog"):
        wrong = site.worker("--prior=5,5", ready=False)
        assert "use --method pairwise --prior 1,1: start with those" in stop_message(wrong)
    assert len(wrong.output().splitlines()) == 1


def a_rolling_rerank(site):
    old = site.worker()
    site.send(upvotes(1))
    site.settles_on(counted(1))
    new = site.worker("--method=net", "--rerank")
    for worker in (old, new):
        worker.crash()
    refused = [site.worker(f"--method={method}", ready=False) for method in ("pairwise", "net")]
    [message] = set(map(stop_message, refused))
    assert "--method net --prior 1,1 on partitions [" in message and "--method pairwise" in message
    assert "stop every worker" in message and "start with those" not in message


def a_flood_of_half_sent_requests(site):
    worker = site.worker(ready=False)
    process, address = psutil.Process(worker.pid), (LOOPBACK, int(worker.http.partition(":")[2]))
    process.rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    worker.wait_until_ready()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        for count in range(1100):
            stack.enter_context(socket.create_connection(address, 30)).sendall(b"GET /livez HTTP/1.1\r\nHost")
            assert count % 100 or process.num_fds() < 600
        site.send(upvotes(1))
        site.settles_on(counted(1))
        assert (worker.get("/livez")[0], worker.get("/threads/t")[0]) == (200, 200)
        eventually(lambda: process.num_fds() < 100, 30)
    [line] = complaints(worker)
    assert "dropping HTTP clients" in line


outcomes = pytest.fixture(side_by_side, scope="module", name="outcomes")


@pytest.mark.parametrize(
    "case",
    [
        a_worker_out_of_its_group_and_a_broker_that_moves,
        a_new_cluster_with_workers_that_come_and_go,
        a_flood_of_half_sent_requests,
        a_rolling_rerank,
        the_wrong_prior_behind_unfinished_transactions,
        stray_variables,
    ],
)
def test_the_worker_copes_with(case, outcomes):
    outcomes[case].result()


def test_the_metrics_are_well_formed_and_are_those_of_the_rules_and_the_manual(
    brokers, prefix, tmp_path, program
):
    with Site(brokers, prefix, tmp_path, partitions=1) as site:
        text = site.worker().get("/metrics")[1]
    subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)
    served = set(re.findall(r"^\w+", text, re.M))
    rules = (ROOT / "examples/prometheus/alerts.yml").read_text()
    assert set(re.findall(r"\b(?:betarank|process)_\w+", rules)) <= served
    declared = {name for name in re.findall(r"# TYPE (betarank_\w+)", text) if not name.endswith("_created")}
    declared |= {metric.name for metric in serve_registry(lambda: 0).collect() if "betarank_" in metric.name}
    assert set(re.findall(r"`(betarank_\w+)", (ROOT / "docs/monitoring.md").read_text())) == declared
