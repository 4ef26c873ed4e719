"""Finding the coordinators of groups and transactions, and checking that they work.

Kafka creates an internal topic for each kind on first use. If its settings ask for more replicas than it has
brokers, it only ever answers that the coordinator is not available, and clients retry without end.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from aiokafka import errors
from aiokafka.client import CoordinationType
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from betarank.errors import Failure
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster
from betarank.kafka.errors import Transient, raise_for

# Seconds for a coordinator to appear: a new cluster has to create its log, or a dead broker to be replaced.
COORDINATOR_SECONDS = 30

_SETTINGS = {
    "offsets": "offsets.topic.replication.factor",
    "transaction": "transaction.state.log.replication.factor and transaction.state.log.min.isr",
}


async def find_coordinator(cluster: Cluster, key: str, kind: int) -> tuple[str, int]:
    """The address of the broker that coordinates this group or transactional id, as `kind` says."""
    found = await cluster.ask(FindCoordinatorRequest(key, kind))
    raise_for(found.error_code, key)
    return found.host, found.port


async def check_coordinators(cluster: Cluster) -> None:
    """Fail, naming the brokers' settings to change, unless both internal topics come to work in time."""
    group, transactional_id = cluster.settings.prefix, f"{cluster.settings.prefix}-check"

    async def find_group_coordinator() -> None:
        await find_coordinator(cluster, group, CoordinationType.GROUP)

    async def write_transaction_log() -> None:
        """Finding the coordinator is not enough, as its log can exist with too few replicas in sync."""
        coordinator = await find_coordinator(cluster, transactional_id, CoordinationType.TRANSACTION)
        request = InitProducerIdRequest(transactional_id, 1000 * REQUEST_SECONDS)
        code = (await cluster.ask_broker(coordinator, request)).error_code
        if code != errors.ConcurrentTransactions.errno:  # Another worker is making the same check.
            raise_for(code, transactional_id)

    steps = {"offsets": find_group_coordinator, "transaction": write_transaction_log}
    outcomes = await asyncio.gather(*map(_lasting_error, steps.values()))
    if failed := {name: error for name, error in zip(steps, outcomes, strict=True) if error}:
        raise Failure(
            f"Kafka has had no working {' or '.join(failed)} log for {COORDINATOR_SECONDS} s "
            f"({next(iter(failed.values()))}). The number of brokers that are up is {len(cluster.brokers)}: "
            f"start more, or set the brokers' {', '.join(_SETTINGS[name] for name in failed)} no higher"
        )


async def _lasting_error(step: Callable[[], Awaitable[object]]) -> Transient | None:
    """Retry a step for `COORDINATOR_SECONDS`. Returns its last error if it never succeeded."""
    start = time.monotonic()
    while True:
        try:
            await step()
            return None
        except Failure:
            return None  # A missing ACL, say. It is reported later, by the request that needs that ACL.
        except Transient as error:
            if (waited := time.monotonic() - start) > COORDINATOR_SECONDS:
                return error
        await asyncio.sleep(min(0.05 + waited / 10, 1))
