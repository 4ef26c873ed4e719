"""Every Prometheus metric, most of them read from the worker's status at each scrape."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from betarank.events.rejects import Drop, Reason
from betarank.stream.status import Status

_WORKERS_REASONS = [reason for reason in Reason if reason != Reason.BAD_CHANGE]


def worker_registry(status: Status) -> CollectorRegistry:
    metrics = CollectorRegistry()
    metrics.register(_StatusCollector(status))
    ProcessCollector(registry=metrics)
    return metrics


def serve_registry(unreadable_seconds: Callable[[], float]) -> CollectorRegistry:
    metrics = CollectorRegistry()
    meaning = "Time for which the rankings in SQL have been unreadable"
    Gauge("betarank_sql_unreadable_seconds", meaning, registry=metrics).set_function(unreadable_seconds)
    ProcessCollector(registry=metrics)
    return metrics


def request_seconds(registry: CollectorRegistry, statuses: Iterable[int]) -> dict[int, Histogram]:
    """A series for each HTTP status, which exists from the start."""
    seconds = Histogram(
        "betarank_request_seconds",
        "Time to answer a request of the read API",
        ["status"],
        buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
        registry=registry,
    )
    return {status: seconds.labels(status) for status in statuses}


class _StatusCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, now = self._status, time.monotonic()
        partitions = sorted(status.partitions.items())

        def age(since: float | None) -> float:
            return 0 if since is None else now - since

        def gauge(name: str, meaning: str, field: str) -> Metric:
            family = GaugeMetricFamily(name, meaning, labels=["partition", "role"])
            for number, partition in partitions:
                value = getattr(partition, field)
                family.add_metric(
                    [str(number), partition.role], age(value) if field.endswith("_since") else value
                )
            return family

        active = GaugeMetricFamily(
            "betarank_partition_active",
            "Whether this worker counts the partition's votes",
            labels=["partition"],
        )
        owned = {number for number, partition in partitions if partition.role == "active"}
        for number in range(status.partition_count):
            active.add_metric([str(number)], number in owned)

        yield from [
            CounterMetricFamily("betarank_votes_total", "Votes taken in", status.votes),
            CounterMetricFamily(
                "betarank_forwards_total", "Records sent to another partition", status.forwards
            ),
            _by_reason("betarank_rejects_total", "Records rejected", _WORKERS_REASONS, status.rejects),
            _by_reason("betarank_drops_total", "Votes that had no effect", Drop, status.drops),
            CounterMetricFamily(
                "betarank_restarts_total",
                "Times that a partition started again after a fault",
                status.restarts,
            ),
            CounterMetricFamily("betarank_loads_total", "Threads loaded from the local store", status.loads),
            *status.checkpoint_seconds.collect(),  # betarank_checkpoint_seconds
            *status.loop_delay_seconds.collect(),  # betarank_loop_delay_seconds
            GaugeMetricFamily(
                "betarank_kafka_failing_seconds",
                "Time for which Kafka has been out of reach",
                age(status.kafka_failing_since),
            ),
            active,
            gauge("betarank_lag_records", "Unread votes, or changelog records if not active", "lag"),
            gauge(
                "betarank_unpublished_seconds",
                "Age of the oldest change not in the topic",
                "unpublished_since",
            ),
            gauge("betarank_unstored_seconds", "Age of the oldest change not in SQL", "unstored_since"),
            gauge("betarank_sql_failing_seconds", "Time for which SQL has been failing", "sql_failing_since"),
            gauge(
                "betarank_erasure_waiting_seconds",
                "Age of the oldest erasure or ban that waits for other partitions",
                "erasure_waiting_since",
            ),
            gauge("betarank_state_comments", "Comments stored", "comments"),
            gauge("betarank_state_voter_records", "Voters' votes stored", "voter_records"),
            gauge("betarank_state_bytes", "Memory that the state takes", "state_bytes"),
            gauge("betarank_store_bytes", "Disk that the local store takes", "store_bytes"),
            gauge(
                "betarank_erasures_unfinished", "Erased voters whose records remain", "erasures_unfinished"
            ),
            gauge("betarank_bans_unfinished", "Bans and unbans still being applied", "bans_unfinished"),
        ]


def _by_reason(name: str, meaning: str, reasons: Iterable[str], counts: Mapping[str, int]) -> Metric:
    """Every reason has a series from the start, as Prometheus sees no rise in a series that is new."""
    family = CounterMetricFamily(name, meaning, labels=["reason"])
    for reason in reasons:
        family.add_metric([str(reason)], counts.get(reason, 0))
    return family
