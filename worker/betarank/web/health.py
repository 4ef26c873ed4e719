"""Why a worker should be restarted, or kept out of service."""

from betarank.bridge.status import BridgeStatus
from betarank.stream.status import Status

# Seconds for which the main loop may make no progress. Compiling the kernels can take a good part of this.
STALL_SECONDS = 60
# Seconds of failing SQL: longer than a deadlock or a fail-over, which the writer rides out.
SQL_FAULT_SECONDS = 10


def not_live(status: Status | BridgeStatus, now: float) -> list[str]:
    stalled = now - status.beat
    return [f"the worker's loop has not moved for {stalled:.0f} s"] if stalled > STALL_SECONDS else []


def not_ready(status: Status, now: float) -> list[str]:
    """Readers need only SQL. The first recovery counts too, so that a rolling restart waits for it."""
    reasons = [] if status.assigned else ["the worker has not joined its group"]
    if not status.recovered:
        reasons += [f"partition {number} is recovering" for number in status.recovering]
    for number, partition in sorted(status.partitions.items()):
        since = partition.sql_failing_since
        if since is not None and now - since >= SQL_FAULT_SECONDS:
            reasons.append(f"SQL has failed for {now - since:.0f} s on partition {number}")
    return reasons
