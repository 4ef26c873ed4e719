"""Every Prometheus metric, read from the worker's status at each scrape."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from betarank.stream.status import Status


def registry(status: Status) -> CollectorRegistry:
    metrics = CollectorRegistry()
    metrics.register(_StatusCollector(status))
    ProcessCollector(registry=metrics)
    return metrics


class _StatusCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, now = self._status, time.monotonic()
        partitions = sorted(status.partitions.items())

        def gauge(name: str, meaning: str, field: str) -> Metric:
            family = GaugeMetricFamily(name, meaning, labels=["partition", "role"])
            for number, partition in partitions:
                value = getattr(partition, field)
                if field.endswith("_since"):
                    value = 0 if value is None else now - value
                family.add_metric([str(number), partition.role], value)
            return family

        rejects = CounterMetricFamily("betarank_rejects_total", "Records rejected", labels=["reason"])
        for reason, count in sorted(status.rejects.items()):
            rejects.add_metric([reason], count)

        yield from [
            CounterMetricFamily("betarank_votes_total", "Votes taken in", status.votes),
            CounterMetricFamily(
                "betarank_forwards_total", "Records sent to another partition", status.forwards
            ),
            rejects,
            *status.checkpoint_seconds.collect(),  # betarank_checkpoint_seconds
            gauge("betarank_lag_records", "Unread votes, or changelog records if not active", "lag"),
            gauge(
                "betarank_unpublished_seconds",
                "Age of the oldest change not in the topic",
                "unpublished_since",
            ),
            gauge("betarank_unstored_seconds", "Age of the oldest change not in SQL", "unstored_since"),
            gauge("betarank_sql_failing_seconds", "Time for which SQL has been failing", "sql_failing_since"),
            gauge("betarank_state_comments", "Comments held", "comments"),
            gauge("betarank_state_voter_records", "Last votes held", "voter_records"),
            gauge("betarank_state_bytes", "Memory that the state takes", "state_bytes"),
        ]
