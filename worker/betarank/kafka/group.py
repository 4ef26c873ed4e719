"""Following and keeping a consumer's membership of its group. This uses aiokafka's private names."""

import logging
import time
from typing import Any

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.protocol.group import HeartbeatRequest, SyncGroupRequest

from betarank.errors import Failure
from betarank.kafka.errors import Transient, kafka_errors
from betarank.kafka.log_filters import COMPLAINT_SECONDS

log = logging.getLogger(__name__)

_REFUSALS = {
    errors.InvalidSessionTimeoutError: "--session-timeout must lie between the brokers' "
    "group.min.session.timeout.ms and group.max.session.timeout.ms",
    errors.InconsistentGroupProtocolError: "another program's group has that name: change --prefix",
}


class Session:
    """When the group last counted us as a member. The consumer's Python thread writes it; any may read it."""

    def __init__(self) -> None:
        self.confirmed_at = time.monotonic()
        """When we sent the last heartbeat or join that the coordinator accepted, or else when we began."""
        self._quiet_until = self._refused_at = 0.0

    def follow(self, consumer: AIOKafkaConsumer) -> None:
        """Watch the consumer's requests to its coordinator. Call it once the consumer has started."""
        send = consumer._coordinator._send_req

        async def send_and_note(request: Any) -> Any:
            sent_at = time.monotonic()
            answer = await send(request)
            if isinstance(request, HeartbeatRequest | SyncGroupRequest) and not answer.error_code:
                self.confirmed_at = sent_at
            return answer

        consumer._coordinator._send_req = send_and_note

    def complain(self, error: Transient) -> None:
        """Log a failed join. Members coming and going can cause one, so only a second in a row warns."""
        now, is_first = time.monotonic(), self._refused_at < self.confirmed_at
        self._refused_at = now
        if is_first:
            log.info("joining the consumer group again after %s", error)
        elif now >= self._quiet_until:
            self._quiet_until = now + COMPLAINT_SECONDS
            log.warning("joining the consumer group again after %s", error)


async def stay_in_group(consumer: AIOKafkaConsumer) -> None:
    """Poll, as a member must. After a `Transient` error the consumer rejoins, so call this again."""
    coordinator = consumer._coordinator
    if coordinator._coordination_task.done():
        coordinator._coordination_task.result()  # Raise the bug that ended it: nothing restarts this task.
    with kafka_errors():
        try:
            await consumer.getmany()
        except errors.KafkaError as error:
            if cause := _REFUSALS.get(type(error)):
                raise Failure(f"cannot join the consumer group {coordinator.group_id!r}: {cause}") from None
            coordinator.request_rejoin()  # An error ends aiokafka's heartbeats, and only a join renews them.
            raise
