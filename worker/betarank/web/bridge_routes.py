"""The bridge's probes and metrics."""

import time
from collections.abc import Iterator, Mapping
from functools import partial

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from betarank.bridge.status import BridgeStatus
from betarank.bridge.tables import Site
from betarank.web import health
from betarank.web.routes import operator_routes

# Seconds for which Kafka or the registry may fail before the bridge is not ready: longer than a fail-over.
FAULT_SECONDS = 10


def bridge_routes(site: Site, status: BridgeStatus) -> list[web.RouteDef]:
    registry = CollectorRegistry()
    registry.register(_Collector(site, status))
    ProcessCollector(registry=registry)
    return operator_routes(partial(health.not_live, status), partial(_not_ready, status), registry)


def _not_ready(status: BridgeStatus, now: float) -> list[str]:
    reasons = [] if status.recovered else ["the bridge is recovering"]
    faults = {"Kafka": status.kafka_failing_since, "the schema registry": status.registry_failing_since}
    for name, since in faults.items():
        if since is not None and now - since >= FAULT_SECONDS:
            reasons.append(f"{name} has failed for {now - since:.0f} s")
    return reasons


class _Collector(Collector):
    def __init__(self, site: Site, status: BridgeStatus) -> None:
        self._topics, self._status = [table.topic for table in site.tables], status

    def collect(self) -> Iterator[Metric]:
        status, now = self._status, time.monotonic()
        counter, gauge = CounterMetricFamily, GaugeMetricFamily

        def by_topic(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, int]) -> Metric:
            for topic in self._topics:
                family.add_metric([topic], values.get(topic, 0))
            return family

        def age(since: float | None) -> float:
            return 0 if since is None else now - since

        topic, missing = ["topic"], dict.fromkeys(status.missing_topics, 1)
        yield from [
            by_topic(counter("betarank_bridge_changes_total", "Records read", labels=topic), status.changes),
            by_topic(counter("betarank_bridge_rejects_total", "Rows rejected", labels=topic), status.rejects),
            by_topic(gauge("betarank_bridge_lag_records", "Unread records", labels=topic), status.lag),
            by_topic(gauge("betarank_bridge_topic_missing", "Whether it is absent", labels=topic), missing),
            counter("betarank_bridge_events_total", "Events written", status.events),
            counter("betarank_bridge_moves_total", "Comments that went to another thread", status.moves),
            counter("betarank_bridge_restarts_total", "New starts after a fault", status.restarts),
            gauge("betarank_bridge_comments", "Comments whose thread is known", status.comments),
            gauge("betarank_bridge_waiting_events", "Events that wait for their comment", status.waiting),
            gauge("betarank_bridge_store_bytes", "Disk that the local store takes", status.store_bytes),
            gauge(
                "betarank_bridge_kafka_failing_seconds",
                "Time for which Kafka has been out of reach",
                age(status.kafka_failing_since),
            ),
            gauge(
                "betarank_bridge_registry_failing_seconds",
                "Time for which the schema registry has been out of reach",
                age(status.registry_failing_since),
            ),
        ]
